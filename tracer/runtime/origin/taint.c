/* Tells a harmful inf or NaN from a mask, and a new one from one that was passed on. */
#include "tracer/runtime/origin/forward_state.h"
#include "tracer/runtime/results.h"

/* An overflow leaves finite neighbours near the end of the range. Scores beside a mask's -inf are far below it. */
static const double MASKED_PEAK = 16384;

/* A module that only multiplies, as dropout does, may overflow in its one large value and leave no such neighbour. */
static bool took_a_large_input(const open_scope *place, int output)
{
    return output && place->input_peak >= MASKED_PEAK && place->input_peak <= GS_FP16_MAX;
}

taint gs_taint_born_in(gs_forward *self, const open_scope *place, const known_value *seen, int tensor)
{
    const gs_stats *stats = gs_result(seen->ticket);
    const gs_scope *scope = &place->scope;
    taint born = {HARMFUL,
                  {.origin = {GS_PHASE_FORWARD, scope->module, tensor, scope->op, scope->site},
                   .ticket = seen->ticket,
                   .input_peak = place->input_peak,
                   .weight_peak = place->weight_peak,
                   .inf_count = stats ? stats->inf_count : 0,
                   .nan_count = stats ? stats->nan_count : 0,
                   .beside_input = self->pass.input_with_nan,
                   .after_model = self->pass.ran_a_model,
                   .after_health = self->had_healthy_update}};
    bool from_weights = tensor && gs_module(scope->module)->owns_weights;
    if (scope->flags & GS_SCOPE_CONSTANT)
        born.concern = seen->kinds == MINUS_INF ? HARMLESS : HARMFUL;
    else if (seen->kinds == MINUS_INF && !scope->op && !from_weights && seen->peak < MASKED_PEAK &&
             !took_a_large_input(place, tensor))
        born.concern = MAYBE_MASK;
    born.birth.maybe_mask = born.concern == MAYBE_MASK || place->last_bad.concern == MAYBE_MASK;
    gs_results_keep_kernels(seen->ticket);
    return born;
}

/* A mask turns into NaN through a softmax, which is a birth. A logarithm's -inf turns into +inf through a minus sign,
 * which is none. */
bool gs_taint_explains(taint *from, unsigned kinds)
{
    if (from->concern == MAYBE_MASK && kinds != MINUS_INF && !(kinds & NOT_A_NUMBER))
        from->concern = HARMFUL;
    return from->concern == HARMFUL || (from->concern != CLEAN && kinds == MINUS_INF);
}
