#include "tracer/c/optimizer.h"

static gstrace_optimizer *traced[GS_MAX_OPTIMIZERS];
static uint32_t readable; /* the slots whose memory may be probed */
static bool baselines_due;

gstrace_optimizer *gs_optimizer_in(int slot)
{
    return traced[slot];
}

void gs_optimizers_let_go(void)
{
    readable = 0;
}

static gs_ticket probe(int slot, const gs_registered *registered, gs_pass pass)
{
    return readable & (1u << slot) ? gs_span_probe(&registered->span, pass) : 0;
}

static void probe_gradients(int slot)
{
    for (size_t i = 0; i < traced[slot]->gradients.count; i++) {
        const gs_registered *gradient = &traced[slot]->gradients.items[i];
        if (gradient->tensor) {
            gs_tensor_info *info = gs_tensor_named(gradient->tensor);
            info->site = gs_module(info->module)->site;
        }
        gs_loop_gradient(gradient->tensor, probe(slot, gradient, GS_PASS_FULL), true, 1);
    }
}

static void probe_weights(int slot, gs_gating gating)
{
    (void)gating;
    for (size_t i = 0; i < traced[slot]->state.count; i++) {
        const gs_registered *weight = &traced[slot]->state.items[i];
        if (gs_tensor_named(weight->tensor)->role == GS_ROLE_WEIGHT)
            gs_loop_weight(weight->tensor, probe(slot, weight, GS_PASS_FULL));
    }
}

static void probe_state_of(int slot)
{
    for (size_t i = 0; i < traced[slot]->state.count; i++) {
        const gs_registered *each = &traced[slot]->state.items[i];
        gs_state_tensor(each->tensor, probe(slot, each, GS_PASS_PEAK));
    }
}

static void probe_state(void)
{
    gs_span_forget_checks(); /* a scan also meets optimizers that the trainer is done with */
    for (int slot = 0; slot < GS_MAX_OPTIMIZERS; slot++) {
        if (traced[slot])
            probe_state_of(slot);
    }
}

const gs_front_end gs_c_front_end = {probe_gradients, probe_weights, probe_state, NULL, NULL};

void gs_optimizers_take_baselines(void)
{
    if (!baselines_due)
        return;
    for (int slot = 0; slot < GS_MAX_OPTIMIZERS; slot++) {
        if (traced[slot] && traced[slot]->needs_baseline) {
            probe_state_of(slot);
            traced[slot]->needs_baseline = false;
        }
    }
    gs_state_end_scan(GS_SCAN_BASELINE);
    baselines_due = false;
}

void gs_optimizer_open(gstrace_optimizer *optimizer)
{
    optimizer->slot = gs_loop_open_optimizer();
    if (optimizer->slot != GS_NONE) {
        traced[optimizer->slot] = optimizer;
        readable |= 1u << optimizer->slot;
    }
}

void gs_optimizer_want_baseline(gstrace_optimizer *optimizer)
{
    baselines_due = optimizer->needs_baseline = true;
}

void gs_optimizer_let_go(const gstrace_optimizer *optimizer)
{
    readable &= ~(1u << optimizer->slot);
}

void gs_optimizer_close(const gstrace_optimizer *optimizer)
{
    gs_loop_close_optimizer(optimizer->slot);
    traced[optimizer->slot] = NULL;
}
