#include "tracer/api/optimizer.h"

#include "tracer/api/layers.h"
#include "tracer/api/site.h"
#include "tracer/api/steps.h"
#include "tracer/runtime/probe.h"
#include "tracer/runtime/state.h"

#include <stdio.h>
#include <stdlib.h>

enum { LONGEST_TENSOR_NAME = 255 };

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

static void probe_weights(int slot)
{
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

const gs_front_end gs_c_front_end = {probe_gradients, probe_weights, probe_state, NULL};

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

gstrace_optimizer *gstrace_optimizer_new(void)
{
    gstrace_optimizer *optimizer = calloc(1, sizeof *optimizer);
    if (!optimizer) {
        gs_refuse((gs_place){0}, GS_OUT_OF_MEMORY);
        return NULL;
    }
    optimizer->slot = optimizer->scaler = GS_NONE;
    if (gs_gate_enter()) {
        optimizer->slot = gs_loop_open_optimizer();
        if (optimizer->slot != GS_NONE) {
            traced[optimizer->slot] = optimizer;
            readable |= 1u << optimizer->slot;
        }
        gs_gate_leave();
    }
    return optimizer;
}

void gstrace_optimizer_free(gstrace_optimizer *optimizer)
{
    if (!optimizer)
        return;
    if (optimizer->slot != GS_NONE && gs_gate_enter()) {
        readable &= ~(1u << optimizer->slot); /* its tensors may have been freed first */
        gs_step_finish(optimizer);
        gs_probe_wait(); /* and its device may be reset next */
        gs_loop_close_optimizer(optimizer->slot);
        traced[optimizer->slot] = NULL;
        gs_gate_leave();
    }
    free(optimizer->gradients.items);
    free(optimizer->state.items);
    free(optimizer);
}

typedef struct {
    gs_place place;
    gstrace_optimizer *optimizer;
    const char *layer, *name;
} owner;

static bool accept(const owner *of, const gstrace_tensor *tensor, gs_span *span)
{
    const char *problem = of->optimizer ? gs_span_of(tensor, span) : GS_NULL_OPTIMIZER;
    problem = problem ? problem : gs_span_check_memory(span);
    return !problem || gs_refuse(of->place, problem);
}

static int name_tensor(const owner *of, gs_role role, const gs_span *span)
{
    char name[LONGEST_TENSOR_NAME + 1];
    snprintf(name, sizeof name, "%s%s", of->name ? of->name : "unnamed", role == GS_ROLE_GRADIENT ? ".grad" : "");
    int module = gs_layer_named(of->layer);
    if (module && role == GS_ROLE_WEIGHT)
        gs_module(module)->owns_weights = true;
    baselines_due = of->optimizer->needs_baseline = true;
    return gs_name_tensor(module, name, role, span->dtype);
}

/* The lists change inside the gate, since another thread's scan may be reading them. */
static bool add(const owner *of, gs_role role, const gs_span *span)
{
    bool tracing = gs_gate_enter();
    gs_registered *added = role == GS_ROLE_GRADIENT ? GS_PUSH(of->optimizer->gradients) : GS_PUSH(of->optimizer->state);
    if (added)
        *added = (gs_registered){*span, tracing ? name_tensor(of, role, span) : 0};
    if (tracing)
        gs_gate_leave();
    return added || gs_refuse(of->place, GS_OUT_OF_MEMORY);
}

static bool ties_to_earlier(const gstrace_optimizer *optimizer, const gs_span *gradient)
{
    for (size_t i = 0; gradient->count > 0 && i < optimizer->gradients.count; i++) {
        const gs_registered *earlier = &optimizer->gradients.items[i];
        if (earlier->span.data != gradient->data || earlier->span.count != gradient->count)
            continue;
        if (earlier->tensor && gs_gate_enter()) {
            gs_tensor_named(earlier->tensor)->tied = true;
            gs_gate_leave();
        }
        return true;
    }
    return false;
}

bool gstrace_add_parameter_at(const char *file, int line, gstrace_optimizer *optimizer, const char *layer,
                              const char *name, const gstrace_tensor *weight, const gstrace_tensor *gradient)
{
    owner of = {{file, line}, optimizer, layer, name};
    gs_span weight_span = {0}, gradient_span = {0};
    if (!accept(&of, weight, &weight_span) || !accept(&of, gradient, &gradient_span))
        return false;
    if (ties_to_earlier(optimizer, &gradient_span))
        return true;
    optimizer->has_fp16_weights |= weight_span.dtype == GS_F16;
    return add(&of, GS_ROLE_WEIGHT, &weight_span) && add(&of, GS_ROLE_GRADIENT, &gradient_span);
}

static bool add_one(owner of, gs_role role, const gstrace_tensor *tensor)
{
    gs_span span;
    return accept(&of, tensor, &span) && add(&of, role, &span);
}

bool gstrace_add_buffer_at(const char *file, int line, gstrace_optimizer *optimizer, const char *layer,
                           const char *name, const gstrace_tensor *tensor)
{
    return add_one((owner){{file, line}, optimizer, layer, name}, GS_ROLE_BUFFER, tensor);
}

bool gstrace_add_state_at(const char *file, int line, gstrace_optimizer *optimizer, const char *layer, const char *name,
                          const gstrace_tensor *tensor)
{
    return add_one((owner){{file, line}, optimizer, layer, name}, GS_ROLE_OPTIMIZER, tensor);
}
