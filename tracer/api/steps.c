#include "tracer/api/steps.h"

#include "tracer/api/backward.h"
#include "tracer/api/site.h"
#include "tracer/runtime/probe.h"

#include <math.h>

static uint32_t stepping; /* the slots with an open step */

void gs_step_finish(gstrace_optimizer *optimizer)
{
    if (!optimizer->step.open)
        return;
    optimizer->step.open = false;
    stepping &= ~(1u << optimizer->slot);
    optimizer->has_pass = false;
    optimizer->awaits_zero = true;
    gs_step step = {.call = optimizer->step.call, .learning_rate = gs_probe_number(optimizer->step.learning_rate)};
    gs_loop_step(optimizer->slot, &step);
}

static void finish_steps(bool of_every_thread)
{
    for (uint32_t left = stepping; left; left &= left - 1) {
        gstrace_optimizer *each = gs_optimizer_in(__builtin_ctz(left));
        if (of_every_thread || pthread_equal(each->step.thread, pthread_self()))
            gs_step_finish(each);
    }
}

void gs_steps_finish_own(void)
{
    finish_steps(false);
}

void gs_steps_finish_all(void)
{
    finish_steps(true);
}

/* Leaves the gate unless the optimizer is traced. */
static bool stays_for(gs_place place, const gstrace_optimizer *optimizer)
{
    if (optimizer && optimizer->slot != GS_NONE)
        return true;
    if (!optimizer)
        gs_misuse(place, GS_NULL_OPTIMIZER);
    gs_gate_leave();
    return false;
}

bool gs_gate_wait_with(gs_place place, gstrace_optimizer *optimizer)
{
    if (!gs_gate_enter() || !stays_for(place, optimizer))
        return false;
    gs_step_finish(optimizer);
    gs_steps_finish_own();
    return true;
}

void gs_step_begin(gstrace_optimizer *optimizer, gs_call call, double learning_rate, gs_step_guard guard)
{
    gs_loop_before_step(optimizer->slot, guard);
    call.flags |= (optimizer->has_fp16_weights ? GS_IN_FP16 : 0) | (guard == GS_STEP_SKIPPED ? GS_SKIPPED : 0);
    optimizer->step.open = true;
    optimizer->step.announced = false;
    optimizer->step.thread = pthread_self();
    optimizer->step.call = call;
    optimizer->step.learning_rate = learning_rate;
    stepping |= 1u << optimizer->slot;
    if (guard == GS_STEP_SKIPPED)
        gs_step_finish(optimizer);
}

static void begin_own_step(gs_place place, gstrace_optimizer *optimizer, double learning_rate, gs_step_guard guard)
{
    gs_step_finish(optimizer);
    gs_steps_finish_own();
    gs_backward_conclude(optimizer, true);
    gs_step_begin(optimizer, gs_call_at(GS_CALL_STEP, place, 0), learning_rate, guard);
}

/* The gradients in memory keep their scale, so this comes after the last look at them. */
static void divide_in_step(gs_place place, gstrace_optimizer *optimizer, double scale)
{
    if (isnan(scale) || scale <= 0) {
        optimizer->step.call.flags |= GS_OPAQUE;
    } else if (scale != 1) {
        gs_call division = gs_call_at(GS_CALL_UNSCALE, place, GS_BY_HAND);
        gs_loop_unscale(optimizer->slot, &division, gs_probe_number(scale));
    }
}

void gstrace_begin_step_at(const char *file, int line, gstrace_optimizer *optimizer, double learning_rate, double scale)
{
    if (!gs_gate_enter() || !stays_for((gs_place){file, line}, optimizer))
        return;
    if (optimizer->step.open && !optimizer->step.announced)
        optimizer->step.learning_rate = learning_rate; /* the one that gstrace_scaler_step has allowed */
    else
        begin_own_step((gs_place){file, line}, optimizer, learning_rate, GS_STEP_UNGUARDED);
    optimizer->step.announced = true;
    divide_in_step((gs_place){file, line}, optimizer, scale);
    gs_gate_leave();
}

void gstrace_end_step(gstrace_optimizer *optimizer)
{
    if (!gs_gate_enter() || !stays_for((gs_place){0}, optimizer))
        return;
    gs_step_finish(optimizer);
    gs_gate_leave();
}

void gstrace_mark_skip_at(const char *file, int line, gstrace_optimizer *optimizer)
{
    if (!gs_gate_enter() || !stays_for((gs_place){file, line}, optimizer))
        return;
    begin_own_step((gs_place){file, line}, optimizer, NAN, GS_STEP_SKIPPED);
    gs_gate_leave();
}
