#include "tracer/runtime/state.h"

#include "tracer/runtime/array.h"
#include "tracer/runtime/layer_rows.h"
#include "tracer/runtime/probe.h"
#include "tracer/runtime/record.h"

#include <math.h>

typedef struct {
    bool scanned, bad, has_nan, from_the_start, reported;
    float peak;
} tensor_state;

typedef struct {
    int tensor;
    gs_ticket ticket;
} scanned_tensor;

static GS_ARRAY(tensor_state) states; /* by tensor */
static GS_ARRAY(int) newly_bad;       /* in the scan in progress */
static int lost_weights;              /* bad, and reported */

static void replay_tensor(const void *payload)
{
    const scanned_tensor *scanned = payload;
    const gs_stats *stats = gs_result(scanned->ticket);
    tensor_state *state = stats && scanned->tensor ? GS_AT(states, scanned->tensor) : NULL;
    if (!state)
        return;
    /* -inf alone is a mask or a forbidden transition; a weight that overflows gets NaN within a step. */
    bool bad = stats->nan_count > 0 || stats->inf_count > stats->negative_inf_count;
    if (bad && !state->bad) {
        int *entry = GS_PUSH(newly_bad);
        if (entry)
            *entry = scanned->tensor;
        gs_layer_rows_add(scanned->tensor, stats);
    }
    if (!bad && state->reported) {
        lost_weights -= gs_tensor_named(scanned->tensor)->role == GS_ROLE_WEIGHT;
        state->reported = false;
    }
    /* A buffer that is made on first use, such as a cache, starts later than its model. */
    state->from_the_start |= bad && !state->scanned && gs_tensor_named(scanned->tensor)->role == GS_ROLE_BUFFER;
    state->scanned = true;
    state->has_nan = stats->nan_count > 0;
    state->bad = bad;
    state->peak = (float)stats->peak;
}

/* Weights before buffers before optimizer state, and of those the one that the forward pass meets first. */
static bool comes_before(int a, int b)
{
    const gs_tensor_info *first = gs_tensor_named(a), *second = gs_tensor_named(b);
    if (first->role != second->role)
        return first->role < second->role;
    return gs_module(first->module)->order - 1 < gs_module(second->module)->order - 1;
}

static void mark_reported(int tensor)
{
    states.items[tensor].reported = true;
    lost_weights += gs_tensor_named(tensor)->role == GS_ROLE_WEIGHT;
}

static gs_origin origin_in(int tensor)
{
    return (gs_origin){.phase = GS_PHASE_STATE, .module = gs_tensor_named(tensor)->module, .tensor = tensor};
}

static void report(int tensor, size_t count, uint32_t flags)
{
    gs_origin origin = origin_in(tensor);
    gs_call call = gs_call_of(GS_CALL_STATE, 0, flags);
    call.detail = gs_name_origin(&origin, 0);
    call.state.tensors = (double)count;
    gs_record_call(&call);
}

static void replay_end(const void *payload)
{
    gs_scan scan = *(const gs_scan *)payload;
    bool spreading = lost_weights > 0;
    int first = 0;
    size_t count = 0;
    for (size_t i = 0; i < newly_bad.count; i++) {
        int tensor = newly_bad.items[i];
        states.items[tensor].from_the_start |= scan == GS_SCAN_BASELINE;
        if (states.items[tensor].from_the_start)
            continue;
        mark_reported(tensor);
        if (count++ == 0 || comes_before(tensor, first))
            first = tensor;
    }
    newly_bad.count = 0;
    if (count > 0 && !spreading)
        report(first, count, scan == GS_SCAN_AFTER_STEP ? GS_AFTER_STEP : 0);
}

void gs_state_tensor(int tensor, gs_ticket ticket)
{
    scanned_tensor scanned = {tensor, ticket};
    GS_LATER(replay_tensor, scanned);
}

void gs_state_end_scan(gs_scan scan)
{
    GS_LATER(replay_end, scan);
}

double gs_state_explain(gs_birth *birth)
{
    int module = birth->origin.module, own = 0, elsewhere = 0;
    double weight_peak = NAN;
    for (int tensor = 1; (size_t)tensor < states.capacity; tensor++) {
        const tensor_state *state = &states.items[tensor];
        const gs_tensor_info *info = gs_tensor_named(tensor);
        bool is_own = module && info->module == module;
        if (state->scanned && is_own && info->role == GS_ROLE_WEIGHT)
            weight_peak = fmax(weight_peak, state->peak);
        bool is_sentinel = info->role == GS_ROLE_BUFFER && state->from_the_start && !state->has_nan;
        if (!state->bad || is_sentinel || info->role == GS_ROLE_OPTIMIZER)
            continue;
        /* A module may use weights that it does not own, as attention does with its output projection. */
        bool same_model = !module || !info->module || gs_module(info->module)->model == gs_module(module)->model;
        if (is_own && !own)
            own = tensor;
        else if (same_model && state->reported && info->role == GS_ROLE_WEIGHT &&
                 (!elsewhere || comes_before(tensor, elsewhere)))
            elsewhere = tensor;
    }
    int tensor = own ? own : elsewhere;
    if (!tensor || birth->origin.phase == GS_PHASE_INPUT)
        return weight_peak;
    if (!states.items[tensor].reported) {
        if (lost_weights == 0)
            report(tensor, 1, 0);
        mark_reported(tensor);
    }
    birth->origin = origin_in(tensor);
    return weight_peak;
}

bool gs_state_weights_are_lost(void)
{
    return lost_weights > 0;
}
