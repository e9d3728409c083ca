/* The cost of a mark in a process that is not traced, through the shared library as a trainer calls it. */
#include "tests/bench/kernels_clock.h"

#include <gstrace.h>
#include <stdio.h>

enum { CALLS = 2000000, ROUNDS = 15 };

#define TIME(what, call)                               \
    do {                                               \
        double best = LONGER_THAN_ANY;                 \
        for (int round = 0; round < ROUNDS; round++) { \
            double start = seconds_now();              \
            for (int i = 0; i < CALLS; i++)            \
                (call);                                \
            keep_best(&best, seconds_now() - start);   \
        }                                              \
        report(what, best * 1e9 / CALLS);              \
    } while (0)

static void report(const char *what, double nanoseconds)
{
    printf("%-26s %5.2f ns a call\n", what, nanoseconds);
}

int main(void)
{
    static float data[1];
    if (gstrace_is_tracing()) {
        fputs("This times untraced calls: run it without gstrace.\n", stderr);
        return 1;
    }
    gstrace_optimizer *optimizer = gstrace_optimizer_new();
    puts("C API, untraced");
    TIME("gstrace_mark_output", gstrace_mark_output("layer", gstrace_host(data, GSTRACE_F32, i)));
    TIME("gstrace_begin_layer", gstrace_begin_layer("blocks", i));
    TIME("gstrace_begin_backward", gstrace_begin_backward(optimizer, gstrace_host(data, GSTRACE_F32, 1), i, 1, 0));
    TIME("gstrace_begin_step", gstrace_begin_step(optimizer, i, 1));
    TIME("gstrace_begin_edit", gstrace_begin_edit(optimizer));
    TIME("gstrace_mark_zero_grad", gstrace_mark_zero_grad(optimizer));
    gstrace_optimizer_free(optimizer);
    return 0;
}
