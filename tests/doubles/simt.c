/* The fibers and their scheduler. makecontext starts a fiber; later switches use the compiler's bare setjmp, because
 * swapcontext makes a system call each time and a block switches some 16,000 times. */
#include "tests/doubles/simt.h"

#include <string.h>
#include <ucontext.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define __sanitizer_start_switch_fiber(...) ((void)0)  // NOLINT(bugprone-reserved-identifier)
#define __sanitizer_finish_switch_fiber(...) ((void)0) // NOLINT(bugprone-reserved-identifier)
#define ASAN_UNPOISON_MEMORY_REGION(...) ((void)0)
#endif

enum { WARP = 32, MAX_THREADS = 256, STACK_BYTES = 64 << 10, POISON = 0x7b };

typedef enum { AT_SHUFFLE, AT_BARRIER, FINISHED } fiber_state;

typedef struct {
    void *jump[5];
    const void *stack;
    size_t stack_bytes;
    uint64_t given, received;
    unsigned distance;
    fiber_state state;
    int line;
    bool started;
} fiber;

/* The linker marks the ends of the section. */
extern char shared_start[] __asm__("__start_simt_shared"), shared_end[] __asm__("__stop_simt_shared");

simt_index simt_thread, simt_block;

static fiber scheduler, fibers[MAX_THREADS];
static _Alignas(64) char stacks[MAX_THREADS][STACK_BYTES];
static simt_kernel *running_kernel;
static void **running_parameters;

static void run_fiber(void);

__attribute__((noinline, no_sanitize_address)) static void jump_to(fiber *to)
{
    static ucontext_t context;
    if (to->started)
        __builtin_longjmp(to->jump, 1);
    to->started = true;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = (void *)to->stack, .ss_size = to->stack_bytes};
    makecontext(&context, run_fiber, 0);
    setcontext(&context);
}

/* Any of the process's threads may be the scheduler, so its stack is learnt anew at each arrival from it. */
static void arrive(const fiber *at)
{
    if (at == &scheduler) {
        __sanitizer_finish_switch_fiber(NULL, NULL, NULL);
        return;
    }
    __sanitizer_finish_switch_fiber(NULL, &scheduler.stack, &scheduler.stack_bytes);
}

__attribute__((noinline, no_sanitize_address)) static void switch_to(fiber *from, fiber *to)
{
    if (!__builtin_setjmp(from->jump)) {
        __sanitizer_start_switch_fiber(NULL, to->stack, to->stack_bytes);
        jump_to(to);
    }
    arrive(from);
}

static uint64_t pause_at(fiber_state state, int line, uint64_t given)
{
    fiber *self = &fibers[simt_thread.x];
    self->state = state;
    self->line = line;
    self->given = given;
    switch_to(self, &scheduler);
    return self->received;
}

static void run_fiber(void)
{
    arrive(&fibers[simt_thread.x]);
    for (;;) {
        running_kernel(running_parameters);
        pause_at(FINISHED, 0, 0);
    }
}

bool simt_barrier_or(bool vote, int line)
{
    return pause_at(AT_BARRIER, line, vote);
}

uint64_t simt_shuffle_down(uint64_t value, unsigned distance, int line)
{
    fibers[simt_thread.x].distance = distance;
    return pause_at(AT_SHUFFLE, line, value);
}

static bool are_together(const fiber *group, unsigned count)
{
    for (unsigned i = 1; i < count; i++) {
        if (group[i].state != group->state || group[i].line != group->line)
            return false;
    }
    return true;
}

static unsigned in_order(unsigned i, unsigned count, bool reversed)
{
    return reversed ? count - 1 - i : i;
}

/* Up to its next barrier or its end. False if its lanes part ways. */
static bool run_warp(unsigned warp, bool reversed)
{
    fiber *lanes = &fibers[warp * WARP];
    for (;;) {
        for (unsigned i = 0; i < WARP; i++) {
            simt_thread.x = warp * WARP + in_order(i, WARP, reversed);
            switch_to(&scheduler, &fibers[simt_thread.x]);
        }
        if (!are_together(lanes, WARP))
            return false;
        if (lanes->state != AT_SHUFFLE)
            return true;
        for (unsigned i = 0; i < WARP; i++)
            lanes[i].received = lanes[i + lanes[i].distance < WARP ? i + lanes[i].distance : i].given;
    }
}

static const char *run_block(unsigned threads, bool reversed)
{
    memset(shared_start, POISON, (uintptr_t)shared_end - (uintptr_t)shared_start);
    do {
        for (unsigned i = 0; i < threads / WARP; i++) {
            if (!run_warp(in_order(i, threads / WARP, reversed), reversed))
                return "a warp's lanes did not all reach the same shuffle or barrier";
        }
        if (!are_together(fibers, threads))
            return "a block's warps did not all reach the same barrier";
        uint64_t any = 0;
        for (unsigned i = 0; i < threads; i++)
            any |= fibers[i].given;
        for (unsigned i = 0; i < threads; i++)
            fibers[i].received = any;
    } while (fibers->state != FINISHED);
    return NULL;
}

/* Fibers are kept from launch to launch, unless a fault has left them in the middle of a kernel. */
static void renew_fibers(void)
{
    ASAN_UNPOISON_MEMORY_REGION(stacks, sizeof stacks);
    for (int i = 0; i < MAX_THREADS; i++)
        fibers[i] = (fiber){.stack = stacks[i], .stack_bytes = STACK_BYTES};
    scheduler.started = true;
}

const char *simt_run(simt_kernel *kernel, void **parameters, unsigned blocks, unsigned threads, bool reversed)
{
    if (blocks == 0 || threads == 0 || threads > MAX_THREADS || threads % WARP)
        return "the grid is empty, or a block is not 1 to 8 whole warps";
    if (!scheduler.started)
        renew_fibers();
    running_kernel = kernel;
    running_parameters = parameters;
    const char *fault = NULL;
    for (unsigned i = 0; i < blocks && !fault; i++) {
        simt_block.x = in_order(i, blocks, reversed);
        fault = run_block(threads, reversed);
    }
    scheduler.started = !fault;
    return fault;
}
