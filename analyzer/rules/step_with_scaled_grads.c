#include "analyzer/engine/rule.h"

/* A smaller power of two on an fp16 model's mean loss may well be a term's weight, or the batch size. */
static const double LEAST_SURE_HAND_SCALE = 512;

typedef struct {
    bool has_divided, has_stepped;
    bool rate_divides; /* the script has folded a fixed scale into its learning rate */
} state;

typedef struct {
    series got, scale;
    bool by_hand, by_library, used_nonfinite;
} evidence;

static void on_call(context *now, const gs_call *step)
{
    state *own = now->state;
    const gradients *of = now->gradients;
    uint32_t pass_flags = of->held.last_flags;
    own->has_divided |= of->held.carrying == CARRIES_DIVIDED;
    if (of->held.unsure || of->held.stepped || of->held.carrying != CARRIES_SCALE || of->held.scale == 1 ||
        of->held.mixing.kind != GS_CALL_FORWARD || (step->flags & (GS_SKIPPED | GS_OPAQUE | GS_FAILED | GS_EMPTY)))
        return;
    /* A division of gradients that are all NaN cannot be seen. */
    if ((step->flags & GS_NONFINITE) && own->has_divided)
        return;
    bool is_declared = now->process->is_c;
    if ((pass_flags & GS_BY_HAND) && !is_declared &&
        !(of->held.scale >= LEAST_SURE_HAND_SCALE && (pass_flags & GS_MEAN) && now->loop->seen_fp16))
        return;
    double rate = now->record->learning_rate;
    own->rate_divides |= !own->has_stepped && is_round(rate * of->held.scale, 2) && !is_round(rate, 3);
    own->has_stepped = true;
    if (own->rate_divides)
        return;
    evidence *seen = raise_on(now, step)->evidence;
    seen->by_library = loop_scaled_by_library(now->loop, of);
    series_add(&seen->got, now->step, step->step.norm);
    series_add(&seen->scale, now->step, of->held.scale);
    seen->by_hand = pass_flags & GS_BY_HAND;
    seen->used_nonfinite |= (step->flags & GS_NONFINITE) != 0;
}

static void describe_step(const finding *found, description *out)
{
    const evidence *seen = found->evidence;
    double got = series_median(&seen->got), scale = series_median(&seen->scale);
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
        text_add(&out->fix, "Replace %s with scaler.step(optimizer), followed by scaler.update().",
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
