#include "analyzer/engine/rule.h"

typedef struct {
    double scale;
} evidence;

static void on_call(context *now, const gs_call *call)
{
    const gradients *of = now->gradients;
    if (!call_uses_gradients(call) || of->held.unsure || of->held.mixing.kind == GS_CALL_NONE || of->held.leftovers > 0)
        return;
    finding *found = raise_on(now, &of->held.mixing);
    ((evidence *)found->evidence)->scale = of->held.scale;
    attach_error(now, found, call);
}

static void describe_mixing(const finding *found, description *out)
{
    if (found->culprit.flags & GS_OVERLAP) {
        say(out, "Why",
            "That unscale was for another optimizer that shares these parameters. What it left in them was "
            "still there when the next pass was added.");
        text_add(&out->fix,
                 "Clear this optimizer's gradients after the other's step, just before its own backward pass. "
                 "Or give each parameter to only one optimizer.");
        return;
    }
    say(out, "Damage", "The microbatches after it weigh %s times as much as those before it.",
        spell_number(((const evidence *)found->evidence)->scale).s);
    text_add(&out->fix,
             "Run %s, and any clip or logging that needs it, only after the group's last backward pass, "
             "just before the step.",
             spell_line(found, found->culprit.site).s);
}

const rule unscale_mid_accumulation = {
    .id = "unscale-mid-accumulation",
    .severity = SEVERITY_ERROR,
    .group = GROUP_ACCUMULATION,
    .summary = "A scaled backward pass was added to gradients that had been unscaled",
    .harm = "The sum mixes two scales, and the scaler takes it for unscaled and checked. A second unscale_ in the "
            "group makes PyTorch raise \"unscale_() has already been called\".",
    .quiet_on = "A plain backward pass, as for a penalty, after the unscale.",
    .fix = "Unscale only after the last backward pass of the group.",
    .scope = PER_OPTIMIZER,
    .evidence_size = sizeof(evidence),
    .updates_in_order = 1,
    .calls = CALL(STEP) | CALL(CLOSURE) | CALL(UNSCALE) | CALL(SCALER_STEP),
    .on_call = on_call,
    .describe = describe_mixing,
};
