/* A trainer says nothing of which layer reads which, so each output may have come from any value marked before it. */
#include "tracer/c/layers.h"

#include "tracer/c/optimizer.h"
#include "tracer/c/site.h"
#include "tracer/c/steps.h"
#include "tracer/c/tensor.h"
#include "tracer/runtime/recorder.h"

#include <stdio.h>
#include <string.h>

enum { LONGEST_NAME = 511, DEEPEST_NESTING = 32 }; /* a name is cut at these */

/* What this thread is in. */
static _Thread_local struct {
    char name[LONGEST_NAME + 1];
    unsigned short outer_lengths[DEEPEST_NESTING];
    unsigned depth;
    bool evaluating;
} current;

static bool marks_forward, forward_since_backward;

static void append(char name[LONGEST_NAME + 1], const char *part)
{
    if (!part || !*part)
        return;
    if (*name)
        strncat(name, ".", LONGEST_NAME - strlen(name));
    strncat(name, part, LONGEST_NAME - strlen(name));
}

int gs_layer_named(const char *name)
{
    char full[LONGEST_NAME + 1];
    memcpy(full, current.name, strlen(current.name) + 1);
    append(full, name);
    return gs_name_module(NULL, full, NULL, 0);
}

void gstrace_begin_layer(const char *name, int index)
{
    if (!gs_gate_enter())
        return;
    if (current.depth < DEEPEST_NESTING) {
        current.outer_lengths[current.depth] = (unsigned short)strlen(current.name);
        char number[sizeof "-2147483648"];
        snprintf(number, sizeof number, "%d", index);
        append(current.name, name);
        append(current.name, index < 0 ? NULL : number);
    } else {
        gs_note("Layers are nested more than %d deep: is a gstrace_end_layer missing?", DEEPEST_NESTING);
    }
    current.depth++;
    gs_gate_leave();
}

void gstrace_end_layer(void)
{
    if (!gs_gate_enter())
        return;
    if (current.depth == 0)
        gs_note("gstrace_end_layer was called without gstrace_begin_layer.");
    else if (--current.depth < DEEPEST_NESTING)
        current.name[current.outer_lengths[current.depth]] = '\0';
    gs_gate_leave();
}

static void set_evaluating(bool evaluating)
{
    if (gs_gate_enter()) {
        current.evaluating = evaluating;
        gs_gate_leave();
    }
}

void gstrace_begin_evaluation(void)
{
    set_evaluating(true);
}

void gstrace_end_evaluation(void)
{
    set_evaluating(false);
}

bool gs_layers_end_forward(void)
{
    bool same_batch = marks_forward && !forward_since_backward;
    forward_since_backward = false;
    return same_batch;
}

/* False if the mark is to be ignored. */
static bool begin_mark(gs_place place, const gstrace_tensor *tensor, gs_span *span)
{
    if (current.evaluating || !gs_span_accept(place, tensor, span))
        return false;
    gs_steps_finish_own();
    gs_optimizers_take_baselines();
    return true;
}

static int name_tensor(gs_place place, int module, const char *name, gs_role role, const gs_span *span)
{
    int tensor = gs_name_tensor(module, name, role, span->dtype);
    if (tensor)
        gs_tensor_named(tensor)->site = gs_site_of(place);
    return tensor;
}

static void mark_input(gs_place place, const char *name, const gs_span *span)
{
    int tensor = name_tensor(place, 0, name ? name : "input", GS_ROLE_INPUT, span);
    gs_forward_input(&(gs_value){.ticket = gs_span_probe(span, GS_PASS_PEAK), .tensor = tensor});
}

static void mark_output(gs_place place, const char *layer, const gs_span *span)
{
    uint32_t precision = span->dtype == GS_F16 ? GS_IN_FP16 : span->dtype == GS_BF16 ? GS_IN_BF16 : 0;
    gs_call call = gs_call_at(GS_CALL_FORWARD, place, precision);
    gs_loop_call(&call, GS_NONE, 0, 0);
    marks_forward = forward_since_backward = true;
    if (!gs_plan->probe_layers)
        return;

    int module = gs_layer_named(layer), tensor = name_tensor(place, module, "output", GS_ROLE_OUTPUT, span);
    gs_module(module)->site = call.site;
    gs_forward_enter(&(gs_scope){.module = module, .flags = GS_SCOPE_UNLINKED});
    gs_forward_output(
        &(gs_value){.ticket = gs_span_probe(span, GS_PASS_PEAK), .tensor = tensor, .flags = GS_VALUE_COMPUTED});
    gs_forward_exit();
}

static void mark_output_grad(gs_place place, const char *layer, const gs_span *span)
{
    int tensor = name_tensor(place, gs_layer_named(layer), "output.grad", GS_ROLE_OUTPUT_GRAD, span);
    gs_forward_output_grad(tensor, gs_span_probe(span, GS_PASS_PEAK), true);
}

void gstrace_mark_input_at(const char *file, int line, const char *name, const gstrace_tensor *tensor)
{
    if (!gs_gate_enter())
        return;
    gs_span span;
    if (begin_mark((gs_place){file, line}, tensor, &span) && gs_plan->probe_layers)
        mark_input((gs_place){file, line}, name, &span);
    gs_gate_leave();
}

void gstrace_mark_output_at(const char *file, int line, const char *layer, const gstrace_tensor *tensor)
{
    if (!gs_gate_enter())
        return;
    gs_span span;
    if (begin_mark((gs_place){file, line}, tensor, &span))
        mark_output((gs_place){file, line}, layer, &span);
    gs_gate_leave();
}

void gstrace_mark_output_grad_at(const char *file, int line, const char *layer, const gstrace_tensor *tensor)
{
    if (!gs_gate_enter())
        return;
    gs_span span;
    if (begin_mark((gs_place){file, line}, tensor, &span) && gs_plan->probe_layers)
        mark_output_grad((gs_place){file, line}, layer, &span);
    gs_gate_leave();
}
