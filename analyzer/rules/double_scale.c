#include "analyzer/engine/rule.h"

typedef struct {
    bool has_scaled_grad;
    bool has_scaled_pass; /* since the last step */
} state;

typedef struct {
    double first_scale;
    int other_site;
} evidence;

static void on_call(context *now, const gs_call *call)
{
    state *own = now->state;
    own->has_scaled_grad |= call->kind == GS_CALL_SCALED_GRAD;
    own->has_scaled_pass &= call->kind != GS_CALL_STEP;
    if (call->kind != GS_CALL_BACKWARD)
        return;
    if (own->has_scaled_pass && (call->flags & GS_AFTER_FETCH) && call->backward.scale > 1 && !now->loop->reads_scale)
        leave_unchecked(now, "a gradient in the loss may still carry the scale",
                        "After a scaled backward pass, the script fetched the gradient of a tensor that is no weight, "
                        "and then scaled another loss. If that loss is made of the gradient, as with a gradient cache, "
                        "it is scaled twice: call backward on it without scaler.scale().");
    own->has_scaled_pass |= call->backward.scale > 1;
    if (own->has_scaled_grad && call->backward.scale > 1 && !now->loop->reads_scale)
        leave_unchecked(
            now, "a gradient in the loss may still carry the scale",
            "torch.autograd.grad was called after scaler.scale(), and the script never calls scaler.get_scale(). "
            "Divide such gradients by that before they go into a penalty, or it is scaled twice.");
    if (!(call->flags & GS_TWICE) || (call->flags & GS_SAME_CALL) || call->backward.scale == 1)
        return;
    gs_call culprit = *call;
    const int *own_calls = now->loop->scale_sites;
    culprit.site = own_calls[0] ? own_calls[0] : call->site;
    finding *found = raise_on(now, &culprit);
    if (found->count == 1)
        *(evidence *)found->evidence = (evidence){call->backward.scale, own_calls[1]};
}

static void describe_scaling(const finding *found, description *out)
{
    const evidence *seen = found->evidence;
    if (seen->other_site)
        say(out, "Why", "It has already been scaled at %s.", spell_line(found, seen->other_site).s);
    else
        say(out, "Why", "A trainer library, or a multiplication by hand, scales it as well.");
    say(out, "Damage", "The first such loss carried a factor of %s, of which only one scale is divided out again.",
        spell_scale(seen->first_scale).s);
}

const rule double_scale = {
    .id = "double-scale",
    .severity = SEVERITY_ERROR,
    .group = GROUP_ORDER,
    .summary = "The loss was scaled twice",
    .harm = "The gradients overflow until the scale has collapsed, and the optimizer then gets them multiplied by the "
            "scale that nobody divides out.",
    .quiet_on = "One scaler for each of two models.",
    .fix = "Scale it once. Under Accelerate, Lightning or Hugging Face Trainer, remove your own GradScaler.",
    .state_size = sizeof(state),
    .evidence_size = sizeof(evidence),
    .updates_in_order = 1,
    .calls = CALL(BACKWARD) | CALL(SCALED_GRAD) | CALL(STEP),
    .on_call = on_call,
    .describe = describe_scaling,
};
