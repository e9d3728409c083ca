#include "analyzer/engine/rule.h"
#include "analyzer/model/loss.h"

typedef enum { UNSCALED, ONE_TERM_UNSCALED, OTHER_SCALER } lack;

typedef struct {
    lack how;
    bool script_scales, was_read;
    series scale;
} evidence;

static void raise_pass(context *now, const pass *unscaled, lack how, const gs_call *division)
{
    finding *found = raise_on(now, &unscaled->call);
    bool has_a_factor = how == ONE_TERM_UNSCALED && !(unscaled->call.flags & GS_MIXED);
    rest_on(found, has_a_factor
                       ? "That the number by which that term is multiplied is a weight, and not a part of the scale."
                       : NULL);
    evidence *seen = found->evidence;
    seen->how = how;
    seen->was_read = unscaled->inspected && unscaled != loop_pass(now->loop, now->loop->pass_count);
    seen->script_scales = now->loop->script_scales;
    if (!(division->flags & GS_FAILED))
        series_add(&seen->scale, now->step, division->unscale.scale);
    attach_error(now, found, division);
}

static void see_unscale(context *now, const gs_call *call)
{
    double scale = call->unscale.scale;
    if (now->gradients->held.unsure || now->gradients->held.carrying == CARRIES_DIVIDED || isnan(scale) || scale == 1)
        return;
    uint64_t number = 0;
    for (const pass *each; (each = loop_next_pass(now->loop, now->gradients, &number));) {
        const gs_call *made = &each->call;
        bool by_hand = made->backward.weight > 1 && made->backward.weight * MOST_AVERAGING >= scale;
        bool is_unscaled = made->scaler == GS_NONE && made->backward.scale == 1 && !by_hand;
        if (is_unscaled && each->may_hold_scaled_gradients)
            leave_unchecked(now, "a loss may have its scale from the gradients that it is made of",
                            "A loss that was not scaled went to backward just after the script had read scaled "
                            "gradients. If it is proportional to them, as GradNorm's is, all is well. If not, give it "
                            "to scaler.scale().");
        else if (is_unscaled)
            raise_pass(now, each, UNSCALED, call);
        else if ((made->flags & GS_MIXED) || ((made->flags & LOSS_MAY_BE_MIXED) && !now->loop->reads_scale))
            raise_pass(now, each, ONE_TERM_UNSCALED, call);
        else if (made->scaler != GS_NONE && call->scaler != GS_NONE && made->scaler != call->scaler &&
                 !(made->flags & GS_TWICE) && !nearly(made->backward.scale, scale))
            raise_pass(now, each, OTHER_SCALER, call);
    }
}

static void on_call(context *now, const gs_call *call)
{
    const pass *last = loop_pass(now->loop, now->loop->pass_count);
    if (!(call->flags & GS_FAILED)) {
        if (call->kind == GS_CALL_UNSCALE && now->gradients && !(call->flags & GS_OVERLAP))
            see_unscale(now, call);
    } else if (last && now->scaler && !now->scaler->has_scaled && !(call->flags & GS_WITH_CLOSURE)) {
        raise_pass(now, last, last->call.scaler == GS_NONE ? UNSCALED : OTHER_SCALER, call);
    }
}

static void describe_pass(const finding *found, description *out)
{
    const evidence *seen = found->evidence;
    if (found->error)
        say(out, "Why", "The scaler sets itself up in its first scale() call, and this loss never went through it.");
    if (seen->how == OTHER_SCALER) {
        say(out, "Why", "The loss was scaled by one scaler, and its gradients were divided by another.");
        text_add(&out->fix, "Scale the loss with the scaler that steps its optimizer.");
        return;
    }
    if (seen->scale.count > 0)
        say(out, "Damage", "The gradients of %s came out %s times too small.",
            seen->how == UNSCALED ? "this pass" : "the term that was left out of scale()",
            spell_number(series_median(&seen->scale)).s);
    if (is_in_c(found))
        text_add(&out->fix, "Multiply the loss's gradient by what gstrace_scaler_scale returns.");
    else if (seen->how == UNSCALED && seen->was_read)
        text_add(&out->fix, "If this pass is only there for the gradient of an input, use torch.autograd.grad, which "
                            "leaves the weights' gradients alone. Else call scaler.scale(loss).backward().");
    else if (seen->how == ONE_TERM_UNSCALED)
        text_add(&out->fix, "Add up the terms first, and give the whole loss to scaler.scale().");
    else if (found->is_trainers_call)
        text_add(&out->fix, "The loss at %s must go through the scaler that steps its optimizer.",
                 spell_line(found, found->culprit.site).s);
    else if (!seen->script_scales)
        text_add(&out->fix, "Call scaler.scale(loss).backward(), or leave it to the trainer library that holds the "
                            "scaler: accelerator.backward(loss), fabric.backward(loss) or self.manual_backward(loss).");
}

const rule unscale_without_scale = {
    .id = "unscale-without-scale",
    .severity = SEVERITY_ERROR,
    .group = GROUP_ORDER,
    .summary = "A backward pass that never carried the loss scale was divided by it",
    .harm = "Its gradients come out thousands of times too small, and were not protected from underflow. If the "
            "scaler has scaled nothing at all, PyTorch raises \"_scale is None\".",
    .quiet_on = "autograd.grad for a penalty, which writes no .grad; backward(gradient=...), whose scale is unknown.",
    .fix = "Call backward on what scale() returns: scaler.scale(loss).backward().",
    .explained_by = (const char *const[]){"missing-zero-grad", NULL},
    .redundant_if_explained = true,
    .evidence_size = sizeof(evidence),
    .updates_in_order = 1,
    .calls = CALL(UNSCALE) | CALL(SCALER_STEP) | CALL(UPDATE),
    .on_call = on_call,
    .describe = describe_pass,
};
