/* What a test's loop is written with. These are macros so that each call is placed at the loop's own line. */
#ifndef LOOP_H
#define LOOP_H

#include "tests/c_api/toy.h"

#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define RATE 0.01f
#define REPEAT(counter, times) for (int counter = 0; (counter) < (times); (counter)++)

#define SCALE gstrace_scaler_scale(scaler, 1)
#define ZERO gstrace_zero_grad(net->optimizer)
#define UNSCALE gstrace_scaler_unscale(scaler, net->optimizer)
#define CLIP(max_norm) gstrace_clip_norm(net->optimizer, max_norm)
#define UPDATE gstrace_scaler_update(scaler)
#define STEP (gstrace_scaler_step(scaler, net->optimizer, RATE) ? (toy_update(net, RATE), true) : false)

/* Forward and backward. */
#define PASS(scale, weight) PASS_AS(GSTRACE_MEAN, scale, weight)
#define PASS_AS(flags, scale, weight)                                         \
    do {                                                                      \
        gstrace_tensor loss = toy_forward(net);                               \
        float carried = (scale);                                              \
        gstrace_begin_backward(net->optimizer, loss, carried, weight, flags); \
        if ((flags)&GSTRACE_OVERWRITE)                                        \
            toy_memset(net);                                                  \
        toy_backward(net, carried *(weight));                                 \
        gstrace_end_backward();                                               \
    } while (0)

/* Without the scaler; the update itself divides by `scale`. */
#define OWN_STEP(scale) \
    (gstrace_begin_step(net->optimizer, RATE, scale), toy_update(net, RATE / (scale)), gstrace_end_step(net->optimizer))

#define EDIT(factor, bound) \
    (gstrace_begin_edit(net->optimizer), toy_edit(net, factor, bound), gstrace_end_edit(net->optimizer))

#define ITERATION       \
    do {                \
        PASS(SCALE, 1); \
        STEP;           \
        UPDATE;         \
        ZERO;           \
    } while (0)

/* For an assertion that names its line. */
#define EXPECT(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: not so: %s\n", __LINE__, #condition), exit(EXIT_FAILURE)))

#endif
