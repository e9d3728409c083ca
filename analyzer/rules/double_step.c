#include "analyzer/engine/rule.h"

typedef struct {
    int other_site;
    int64_t after_skips;
} evidence;

static void on_call(context *now, const gs_call *call)
{
    const gradients *of = now->gradients;
    bool refused = call->kind == GS_CALL_SCALER_STEP;
    if (of->held.unsure || !of->held.stepped || of->held.leftovers == 0 || (call->flags & GS_EMPTY) ||
        loop_pass_went_astray(now->loop, of) || refused != ((call->flags & GS_FAILED) != 0))
        return;
    /* Of a plain step and one through the scaler, the plain one is the leftover from the old loop. */
    bool blame_first = (call->flags & GS_IN_SCALER) && !(of->last_step.flags & GS_IN_SCALER);
    finding *found = raise_on(now, blame_first ? &of->last_step : call);
    evidence *seen = found->evidence;
    seen->other_site = blame_first ? call->site : of->last_step.site;
    seen->after_skips += (of->last_step.flags & GS_SKIPPED) && !(call->flags & GS_SKIPPED) && !refused;
    attach_error(now, found, call);
}

static void describe_step(const finding *found, description *out)
{
    const evidence *seen = found->evidence;
    if (found->count > 1)
        text_add(&out->headline, "%s, from step %lld", spell_count(found->count, "time").s,
                 trainer_step_of(found, found->first_step));
    say(out, "Why", "The step at %s uses the same gradients, with no backward pass between.",
        spell_line(found, seen->other_site).s);
    text *damage = found->error ? NULL : say(out, "Damage", "Each of these batches moved the weights twice.");
    if (damage && seen->after_skips > 0)
        text_add(damage, " %s that the scaler had skipped went into them.",
                 spell_count(seen->after_skips, "overflow").s);
    if (seen->other_site != found->culprit.site)
        text_add(&out->fix, "Remove the step at %s.", spell_line(found, found->culprit.site).s);
}

const rule double_step = {
    .id = "double-step",
    .severity = SEVERITY_ERROR,
    .group = GROUP_ORDER,
    .summary = "One optimizer stepped twice on one set of gradients",
    .harm = "The learning rate is in effect doubled, and a plain step applies the overflows that the scaler skipped.",
    .quiet_on = "Two optimizers that each step once; an optimizer that calls a closure several times.",
    .fix = "Step once per backward pass. scaler.step(optimizer) calls optimizer.step() itself.",
    .scope = PER_OPTIMIZER,
    .evidence_size = sizeof(evidence),
    .updates_in_order = 2,
    .calls = CALL(STEP) | CALL(SCALER_STEP),
    .on_call = on_call,
    .describe = describe_step,
};
