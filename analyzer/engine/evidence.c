#include "analyzer/engine/evidence.h"

/* Gradients that end this much larger than the scale would have left them may still carry it. */
static const double DIVISION_MARGIN = 4;

static const char MAY_BE_SCALED[] = "the optimizer may have got scaled gradients";
static const char SHOWS_NO_SCALE[] =
    "The graph of a backward pass did not show whether it carried a scale, as with backward(gradient=...), or a list "
    "of losses that are not scaled alike. Check that it carries the one that the gradients are divided by.";
static const char MAY_BE_OF_A_CACHE[] =
    "A loss without scaler.scale() may be made of the gradients of a scaled one, as with a gradient cache. If so, it "
    "carries the scale, and must not be scaled again. Check by eye that the unscale comes before any clip.";

static void note_managed_step(context *now, const gs_call *step)
{
    managed_outcome outcome = managed_outcome_of(now->record, step, now->gradients->held.division.unscale.scale);
    if (outcome == NOT_MEASURED && !now->record->origin)
        leave_unchecked(
            now, "the library's gradients could not be read",
            "The gradients that the library keeps, or gives its optimizer, could not be read, so its "
            "unscale and its clip were not checked. Try a version and a setup that docs/libraries.md lists.");
    else if (outcome == UNEXPLAINED)
        leave_unchecked(now, "the library changed the gradients in a way that is not known",
                        "The optimizer got a gradient norm that the library's scale and clip do not explain. Compare "
                        "norm_post_unscale and norm_applied in the `steps` view.");
}

static bool may_still_carry_the_scale(const record *update, const gradients *of)
{
    bool is_lost = of->held.unsure || of->held.carrying == CARRIES_UNKNOWN;
    return is_lost && update->scale > DIVISION_MARGIN && isnan(update->norm_post_unscale) &&
           !(update->norm_applied * update->scale <= update->norm_pre_unscale * DIVISION_MARGIN);
}

static bool holds_a_pass_of_unknown_scale(const context *now)
{
    uint64_t number = 0;
    for (const pass *each; (each = loop_next_pass(now->loop, now->gradients, &number));) {
        if (isnan(each->call.backward.scale))
            return true;
    }
    return false;
}

static bool holds_a_pass_with(const context *now, uint32_t flag)
{
    uint64_t number = 0;
    for (const pass *each; (each = loop_next_pass(now->loop, now->gradients, &number));) {
        if (each->call.flags & flag)
            return true;
    }
    return false;
}

void note_missing_evidence(context *now, const gs_call *step)
{
    const gradients *of = now->gradients;
    if (step->flags & (GS_SKIPPED | GS_FAILED | GS_EMPTY))
        return;
    bool may_be_scaled = step->scaler != GS_NONE || now->loop->seen_fp16;
    if (library_manages(library_of_step(now->process, step))) {
        note_managed_step(now, step);
    } else if (may_still_carry_the_scale(now->record, of)) {
        leave_unchecked(now, MAY_BE_SCALED,
                        "The script changed or assigned scaled gradients, and no division by the scale was seen. "
                        "Unscale them first, and that can be checked.");
    } else if (of->held.unsure && holds_a_pass_with(now, GS_FAILED)) {
        leave_unchecked(now, "an update used what a failed backward pass left",
                        "A backward pass raised after it had written some gradients, and they went into the next "
                        "update, which was not judged. Call zero_grad() where the exception is caught.");
    } else if (of->held.unsure && holds_a_pass_with(now, GS_AGAIN_IN_STEP)) {
        leave_unchecked(now, "an optimizer combines backward passes out of sight",
                        "An optimizer runs several backward passes inside its step. What it does with their gradients "
                        "is not seen, so accumulation, zeroing and clips were not judged.");
    } else if (of->held.unsure && !of->held.predate_it && !now->loop->after_gap) {
        leave_unchecked(
            now,
            may_be_scaled || now->loop->seen_bf16 ? "some gradients came from no backward pass that was seen" : NULL,
            "Some gradients were assigned or cleared in a way that no backward pass accounts for, so "
            "accumulation, zeroing and clips were not judged for them. Check those by eye.");
    } else if (may_be_scaled && holds_a_pass_of_unknown_scale(now)) {
        leave_unchecked(now, "the scale of a backward pass is unknown",
                        holds_a_pass_with(now, GS_AFTER_FETCH) ? MAY_BE_OF_A_CACHE : SHOWS_NO_SCALE);
    }
}
