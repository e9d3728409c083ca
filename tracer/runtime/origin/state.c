#include "tracer/runtime/origin/state.h"

#include "tracer/runtime/results.h"
#include "tracer/runtime/send/definitions.h"

#include <math.h>

typedef struct {
    bool scanned, bad, has_nan, has_minus_inf, from_the_start, reported;
    float peak;
    int64_t scanned_in;     /* a step */
    int64_t explains_until; /* the step after that in which it was last seen to be bad; or 0 */
} tensor_state;

struct gs_state {
    gs_layer_rows *rows;
    gs_records *records;
    GS_ARRAY(tensor_state) states; /* by tensor */
    GS_ARRAY(int) newly_bad;       /* in the scan in progress */
    int lost_weights;              /* bad, and reported */
    int lost_tensors;              /* likewise, in any role */
    bool is_held_back, has_reported, awaits_healing;
};

gs_state *gs_state_new(gs_layer_rows *rows, gs_records *records)
{
    gs_state *self = gs_allocate(sizeof *self);
    if (self)
        *self = (gs_state){.rows = rows, .records = records};
    return self;
}

static int64_t step_of(const gs_state *self)
{
    return gs_step_clock_next(gs_records_clock(self->records));
}

void gs_state_see_tensor(gs_state *self, int tensor, gs_ticket ticket)
{
    const gs_stats *stats = gs_result(ticket);
    tensor_state *state = stats && tensor && !self->is_held_back ? GS_AT(self->states, tensor) : NULL;
    if (!state)
        return;
    /* -inf alone is a mask or a forbidden transition; a weight that overflows gets NaN within a step. */
    bool bad = stats->nan_count > 0 || stats->inf_count > stats->negative_inf_count;
    if (bad && !state->bad) {
        int *entry = GS_PUSH(self->newly_bad);
        if (entry)
            *entry = tensor;
        gs_layer_rows_add(self->rows, tensor, stats);
    }
    if (!bad && state->reported) {
        self->lost_weights -= gs_tensor_named(tensor)->role == GS_ROLE_WEIGHT;
        self->lost_tensors--;
        state->reported = false;
    }
    /* A buffer that is made on first use, such as a cache, starts later than its model. */
    state->from_the_start |= bad && !state->scanned && gs_tensor_named(tensor)->role == GS_ROLE_BUFFER;
    state->scanned = true;
    state->scanned_in = step_of(self);
    state->has_nan = stats->nan_count > 0;
    state->has_minus_inf = stats->negative_inf_count > 0;
    state->bad = bad;
    state->explains_until = bad ? step_of(self) + 1 : state->explains_until;
    state->peak = (float)stats->peak;
}

void gs_state_hold_back(gs_state *self, bool on)
{
    self->is_held_back = on;
}

/* A frozen weight, as of a teacher, is spoilt by a trained one. A norm's statistics harm only evaluation. */
static bool is_secondary(const gs_tensor_info *info)
{
    return info->role == GS_ROLE_BUFFER ? gs_module(info->module)->is_a_norm : !gs_module(info->module)->has_gradients;
}

/* Weights before buffers before optimizer state, and of those the one that the forward pass meets first. */
static bool comes_before(int a, int b)
{
    const gs_tensor_info *first = gs_tensor_named(a), *second = gs_tensor_named(b);
    if (first->role != second->role)
        return first->role < second->role;
    if (is_secondary(first) != is_secondary(second))
        return is_secondary(second);
    return gs_module(first->module)->order - 1 < gs_module(second->module)->order - 1;
}

static void mark_reported(gs_state *self, int tensor)
{
    self->states.items[tensor].reported = self->awaits_healing = true;
    self->lost_tensors++;
    self->lost_weights += gs_tensor_named(tensor)->role == GS_ROLE_WEIGHT;
}

static gs_origin origin_in(int tensor)
{
    return (gs_origin){.phase = GS_PHASE_STATE, .module = gs_tensor_named(tensor)->module, .tensor = tensor};
}

static void report(gs_state *self, int tensor, size_t count, uint32_t flags)
{
    self->has_reported = true;
    gs_origin origin = origin_in(tensor);
    gs_call call = gs_call_of(GS_CALL_STATE, 0, flags);
    call.detail = gs_name_origin(&origin, 0);
    call.state.tensors = (double)count;
    gs_records_add(self->records, &call);
}

bool gs_state_see_end(gs_state *self, gs_scan scan)
{
    bool spreading = self->lost_weights > 0;
    int first = 0;
    size_t count = 0;
    for (size_t i = 0; i < self->newly_bad.count; i++) {
        int tensor = self->newly_bad.items[i];
        self->states.items[tensor].from_the_start |= scan == GS_SCAN_BASELINE;
        if (self->states.items[tensor].from_the_start)
            continue;
        mark_reported(self, tensor);
        if (count++ == 0 || comes_before(tensor, first))
            first = tensor;
    }
    self->newly_bad.count = 0;
    if (count > 0 && !spreading)
        report(self, first, count, scan == GS_SCAN_AFTER_STEP ? GS_AFTER_STEP : 0);
    if (self->awaits_healing && self->lost_tensors == 0) {
        self->awaits_healing = false;
        gs_call healed = gs_call_of(GS_CALL_STATE_HEALED, 0, 0);
        gs_records_add(self->records, &healed);
    }
    return count > 0 && self->lost_weights == 0;
}

/* A child that is never called, such as a memory bank, only holds state for its parent's code. */
static bool is_kept_for(const gs_tensor_info *info, int module)
{
    const gs_module_info *holder = gs_module(info->module), *user = gs_module(module);
    return info->role == GS_ROLE_BUFFER && holder->order == 0 && !holder->is_a_norm && holder->model == user->model &&
           holder->parent_path == user->path;
}

double gs_state_explain(gs_state *self, gs_birth *birth)
{
    int module = birth->origin.module, own = 0, elsewhere = 0;
    double weight_peak = NAN;
    for (int tensor = 1; (size_t)tensor < self->states.capacity; tensor++) {
        const tensor_state *state = &self->states.items[tensor];
        const gs_tensor_info *info = gs_tensor_named(tensor);
        bool is_own = module && (info->module == module || is_kept_for(info, module));
        if (state->scanned && state->scanned_in + 1 >= step_of(self) && is_own && info->role == GS_ROLE_WEIGHT)
            weight_peak = fmax(weight_peak, state->peak);
        birth->of_minus_inf |=
            is_own && info->role == GS_ROLE_WEIGHT && state->has_minus_inf && !state->bad && !birth->origin.op;
        bool is_sentinel = info->role == GS_ROLE_BUFFER && state->from_the_start && !state->has_nan;
        /* The last pass that reads a bad entry of a queue is the one that overwrites it. */
        bool was_just_bad = info->role == GS_ROLE_BUFFER && !state->from_the_start && state->explains_until > 0 &&
                            state->explains_until >= step_of(self);
        if (!(state->bad || was_just_bad) || is_sentinel || info->role == GS_ROLE_OPTIMIZER)
            continue;
        /* An op that failed on finite operands has spoilt the buffer, and not the other way round. */
        if (info->role == GS_ROLE_BUFFER && birth->origin.op)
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
    if (self->states.items[tensor].bad && !self->states.items[tensor].reported) {
        if (self->lost_weights == 0)
            report(self, tensor, 1, 0);
        mark_reported(self, tensor);
    }
    birth->origin = origin_in(tensor);
    return weight_peak;
}

bool gs_state_weights_are_lost(gs_state *self)
{
    return self->lost_weights > 0;
}

bool gs_state_has_been_bad(const gs_state *self)
{
    return self->has_reported;
}
