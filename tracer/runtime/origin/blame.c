/* Says which of the births that a forward pass has shown is to blame for what came of it. */
#include "tracer/runtime/origin/forward.h"
#include "tracer/runtime/origin/forward_state.h"

#include <math.h>

/* A pass may draw several batches, as one for each task. What was made between them is no part of the loss. */
static gs_birth in_hindsight(gs_forward *self, gs_birth birth)
{
    if (birth.without_weights && !birth.origin.module && birth.ticket <= self->pass.last_batch)
        birth.origin.phase = GS_PHASE_INPUT;
    return birth;
}

static gs_birth birth_of_loss(gs_forward *self, double number, const gs_value *value, const gs_stats *bad_targets)
{
    known_value seen = {value->ticket, 0, .kinds = isnan(number) ? NOT_A_NUMBER : PLUS_INF};
    taint found = taint_of(self, value->producer);
    if (gs_taint_explains(&found, seen.kinds))
        return in_hindsight(self, found.birth);
    found = scope_at(self, 0)->last_bad;
    if ((bad_targets || !self->pass.bad_root_no_grad) && gs_taint_explains(&found, seen.kinds))
        return in_hindsight(self, found.birth);
    found = gs_taint_born_in(self, scope_at(self, 0), &seen, 0);
    found.birth.input_peak = NAN;
    if (bad_targets) {
        found.birth.origin.phase = GS_PHASE_INPUT;
        found.birth.inf_count = bad_targets->inf_count;
        found.birth.nan_count = bad_targets->nan_count;
    }
    return found.birth;
}

/* A bad evaluation is mostly this same fault, as when a teacher's output spoils the loss. But an overflow before a bad
 * batch is a fault of its own, from which that batch may have been made. */
gs_birth gs_forward_blame(gs_forward *self, double number, const gs_value *value, const gs_stats *bad_targets)
{
    gs_habits_reject(&self->habits);
    gs_birth birth = birth_of_loss(self, number, value, bad_targets);
    if (birth.origin.phase != GS_PHASE_INPUT || self->evaluation.consequence.origin.phase != GS_PHASE_FORWARD)
        gs_forward_take_evaluation(self);
    return birth;
}

static bool model_output_is_bad(gs_forward *self)
{
    return self->top.last_bad.concern == HARMFUL && self->pass.bad_root && !self->pass.bad_root_no_grad;
}

gs_birth gs_forward_masked_nan(gs_forward *self)
{
    return model_output_is_bad(self) && self->pass.bad_root_has_nan && !self->pass.bad_root_reran
               ? self->top.last_bad.birth
               : (gs_birth){0};
}

gs_birth gs_forward_bad_output(gs_forward *self)
{
    return model_output_is_bad(self) ? self->top.last_bad.birth : (gs_birth){0};
}

gs_birth gs_forward_new_bad_output(gs_forward *self)
{
    return self->pass.first_bad_output.after_health ? self->pass.first_bad_output : (gs_birth){0};
}

gs_birth gs_forward_buried_nan(gs_forward *self)
{
    return self->pass.buried_nan;
}

gs_buried_inf gs_forward_buried_inf(gs_forward *self)
{
    return self->pass.buried_inf;
}

gs_birth gs_forward_dropped(gs_forward *self, bool at_exit)
{
    if (!model_output_is_bad(self) || self->pass.ended || !(at_exit || self->pass.bad_root_reran))
        return (gs_birth){0};
    gs_habits_reject(&self->habits);
    return self->top.last_bad.birth;
}

int64_t gs_forward_bad_reruns(const gs_forward *self)
{
    return self->pass.bad_reruns;
}

gs_birth gs_forward_take_evaluation(gs_forward *self)
{
    gs_birth birth = self->evaluation.consequence;
    self->evaluation.consequence.origin.phase = GS_PHASE_NONE;
    return birth;
}

gs_birth gs_forward_bad_output_grad(gs_forward *self)
{
    return self->pass.bad_output_grad;
}
