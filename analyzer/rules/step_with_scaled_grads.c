#include "analyzer/engine/rule.h"

/* A smaller power of two on an fp16 model's mean loss may well be a term's weight, or the batch size. */
static const double LEAST_LIKELY_HAND_SCALE = 512;

typedef struct {
    bool has_divided, has_stepped;
    bool rate_divides; /* the script has folded a fixed scale into its learning rate */
} state;

typedef struct {
    series got, scale;
    bool by_hand, by_library, used_nonfinite;
    gs_call partial_division; /* of kind NONE if there was none */
} evidence;

/* It stored any large power of two on a loss as a scale made by hand, and no terms. */
static bool is_guess_of_format_1(const context *now)
{
    const pass *last = loop_pass(now->loop, now->gradients->held.last_pass);
    return last && (last->call.flags & GS_BY_HAND) && isnan(last->call.backward.terms) && !now->process->is_c;
}

/* Nothing has ever divided by it, so nothing shows whether it is a scale or a weight. NaN unless it looks like one. */
static double likely_hand_scale(const context *now)
{
    const gradients *of = now->gradients;
    const pass *last = loop_last_unused(now->loop, of);
    bool is_untouched =
        of->held.carrying == CARRIES_SCALE ||
        (of->held.carrying == CARRIES_NO_SCALE && of->held.hand_factor == 1 && !of->held.may_hide_division);
    if (!last || !is_untouched || !now->loop->seen_fp16)
        return NAN;
    int exponent;
    double weight = of->held.carrying == CARRIES_SCALE ? of->held.scale : last->call.backward.weight;
    bool is_power_of_two = frexp(weight, &exponent) == 0.5;
    return is_power_of_two && weight >= LEAST_LIKELY_HAND_SCALE && (last->call.flags & GS_MEAN) ? weight : NAN;
}

/* Gives whether it was one. */
static bool see_managed_step(context *now, const gs_call *step)
{
    if (!library_manages(library_of_step(now->process, step)))
        return false;
    double scale = now->gradients->held.division.unscale.scale;
    if (managed_outcome_of(now->record, step, scale) == NEVER_UNSCALED) {
        evidence *seen = raise_on(now, step)->evidence;
        series_add(&seen->got, now->step, now->record->norm_applied);
        series_add(&seen->scale, now->step, now->record->norm_applied / managed_norm_due(now->record, step, scale));
    }
    return true;
}

/* As Opacus does. What a layer's backward hook has taken still carries the scale. */
static bool rewrites_from_hooks(const context *now)
{
    if (!(now->gradients->held.last_flags & GS_OPAQUE))
        return false;
    bool in_scaler = false, was_edited = false;
    for (const gs_call *each = now->record->calls; each < now->record->calls + now->record->call_count; each++) {
        was_edited |= in_scaler && each->kind == GS_CALL_EDIT;
        in_scaler = each->kind == GS_CALL_SCALER_STEP || (in_scaler && each->kind != GS_CALL_STEP);
    }
    return was_edited;
}

static void on_call(context *now, const gs_call *step)
{
    state *own = now->state;
    const gradients *of = now->gradients;
    if (see_managed_step(now, step))
        return;
    if (rewrites_from_hooks(now))
        leave_unchecked(now, "the optimizer rewrites the unscaled gradients",
                        "After the unscale, the optimizer rewrote the gradients. If it makes them from what backward "
                        "hooks have taken, as Opacus does, those still carry the scale: train in bf16, without one.");
    bool is_known = of->held.carrying == CARRIES_SCALE && !is_guess_of_format_1(now);
    double scale = is_known ? of->held.scale : likely_hand_scale(now);
    own->has_divided |= of->held.carrying == CARRIES_DIVIDED;
    if (of->held.unsure || of->held.stepped || !islessgreater(scale, 1) || of->held.mixing.kind != GS_CALL_NONE ||
        (step->flags & (GS_SKIPPED | GS_FAILED | GS_EMPTY)))
        return;
    /* A division of gradients that are all NaN cannot be seen. */
    if ((step->flags & GS_NONFINITE) && (own->has_divided || isnan(now->record->scale)))
        return;
    double rate = now->record->learning_rate;
    own->rate_divides |= !own->has_stepped && is_round(rate * scale, 2) && !is_round(rate, 3);
    own->has_stepped = true;
    if (own->rate_divides || step_may_divide_by(step, scale)) {
        leave_unchecked(now, "the optimizer may unscale out of sight",
                        own->rate_divides
                            ? "The optimizer got scaled gradients. Its learning rate was taken to divide by the scale. "
                              "Divide the gradients instead, and that can be checked."
                            : "The optimizer got scaled gradients. It or a gradient hook may unscale them out of "
                              "sight, so that was not judged. Unscale before the step, and it can be.");
        return;
    }
    bool is_partly_divided = of->held.partial_division.kind != GS_CALL_NONE;
    finding *found = raise_on(now, is_partly_divided ? &of->held.partial_division : step);
    rest_on(found, is_known ? NULL
                            : "That the factor on the loss is meant as a loss scale, since it is a large power of two "
                              "on an fp16 model's mean loss. If it is a weight, all is well.");
    evidence *seen = found->evidence;
    seen->by_library = loop_scaled_by_library(now->loop, of);
    if (!nearly(step->step.norm, now->record->clip_threshold)) /* a clipped norm does not tell the true one */
        series_add(&seen->got, now->step, step->step.norm);
    if (!seen->used_nonfinite) /* after that the scale only collapses */
        series_add(&seen->scale, now->step, scale);
    seen->by_hand = !is_known || (of->held.last_flags & GS_BY_HAND);
    seen->partial_division = of->held.partial_division;
    seen->used_nonfinite |= (step->flags & GS_NONFINITE) != 0;
}

static void describe_step(const finding *found, description *out)
{
    const evidence *seen = found->evidence;
    double got = series_median(&seen->got), scale = series_median(&seen->scale);
    if (seen->partial_division.kind != GS_CALL_NONE) {
        say(out, "Damage", "Only some gradients were divided by the scale. The others stayed %s times too large.",
            spell_number(scale).s);
        text_add(&out->fix, "Divide every gradient that the optimizer uses, in all of its parameter groups.");
        return;
    }
    text *damage = say(out, "Damage", "The gradients were %s times too large", spell_number(scale).s);
    if (!isnan(got))
        text_add(damage, ": a median norm of %s in place of %s", spell_number(got).s, spell_number(got / scale).s);
    text_add(damage, ".%s",
             seen->used_nonfinite ? " Nothing skipped the overflows, so inf and NaN were applied too." : "");
    if (seen->by_hand)
        text_add(&out->fix, "Divide the gradients by the scale before the step, and skip it if any is not finite.");
    else if (is_in_c(found))
        text_add(&out->fix, "Call gstrace_scaler_step before the update, and apply it only if that says so.");
    else if (seen->by_library && !(found->culprit.flags & GS_IN_SCALER))
        text_add(&out->fix, "A trainer library holds the scaler, so step the optimizer that it has wrapped: what "
                            "accelerator.prepare(), fabric.setup() or self.optimizers() returns.");
    else if (!(found->culprit.flags & GS_IN_SCALER))
        text_add(&out->fix, "Replace %s with scaler.step(optimizer). One scaler.update() belongs after the last step.",
                 spell_line(found, found->culprit.site).s);
}

const rule step_with_scaled_grads = {
    .id = "step-with-scaled-grads",
    .severity = SEVERITY_ERROR,
    .group = GROUP_ORDER,
    .summary = "The optimizer used gradients that still carried the loss scale",
    .harm = "SGD's learning rate is multiplied by the scale. Adam hides that, but its weight decay is lost, and the "
            "first overflow goes straight into the weights.",
    .quiet_on = "A fused optimizer that is given grad_scale; scaling by hand with master weights.",
    .fix = "Step through the scaler, with scaler.step(optimizer) and then scaler.update().",
    .explained_by = (const char *const[]){"closure-unsupported", "missing-update", "double-step", NULL},
    .scope = PER_OPTIMIZER,
    .state_size = sizeof(state),
    .evidence_size = sizeof(evidence),
    .updates_in_order = 1,
    .calls = CALL(STEP),
    .on_call = on_call,
    .describe = describe_step,
};
