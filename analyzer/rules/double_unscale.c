#include "analyzer/engine/rule.h"

typedef struct {
    int first_site, second_site;
    double scale;
    bool shared, edit_is_spare;
} evidence;

static bool divides(const context *now, const gs_call *call)
{
    return call->kind == GS_CALL_UNSCALE || loop_edit_meaning(now->loop, now->gradients, call) == EDIT_DIVIDES_BY_SCALE;
}

static void on_call(context *now, const gs_call *call)
{
    const gradients *of = now->gradients;
    if (call->kind == GS_CALL_STEP) {
        withdraw_tentative(now); /* the script caught the exception, and PyTorch divided only once */
        return;
    }
    bool failed = call->flags & GS_FAILED;
    bool again = of->held.carrying == CARRIES_DIVIDED ||
                 (of->held.shared_part_divided && !failed && !(call->flags & GS_OVERLAP));
    bool matters = failed ? of->awaiting != GS_CALL_UPDATE && !(call->flags & GS_IN_SCALER)
                          : of->held.passes > 0 && of->held.scale != 1;
    if (of->held.unsure || !again || !matters || (call->flags & GS_OVERLAP) || !divides(now, call))
        return;

    const gs_call *first = &of->held.division;
    finding *found = raise_on(now, first->kind == GS_CALL_EDIT ? first : call);
    found->tentative = failed && (found->tentative || found->count == 1);
    *(evidence *)found->evidence =
        (evidence){first->site, call->site, failed ? NAN : of->held.scale, (first->flags & GS_OVERLAP) != 0,
                   first->kind == GS_CALL_UNSCALE || call->kind == GS_CALL_EDIT};
    attach_error(now, found, call);
}

static void describe_division(const finding *found, description *out)
{
    const evidence *seen = found->evidence;
    text *why = say(out, "Why", "They were divided at %s", spell_line(found, seen->first_site).s);
    text_add(why, "%s, and again at %s, with no backward pass between.",
             seen->shared ? " for another optimizer that shares these parameters" : "",
             spell_line(found, seen->second_site).s);
    if (!isnan(seen->scale))
        say(out, "Damage", "The optimizer got gradients %s times too small.", spell_number(seen->scale).s);
    if (seen->shared)
        text_add(&out->fix, "Give each parameter to only one of the optimizers that the scaler steps. If the other one "
                            "is no longer stepped, give unscale_ the one that is.");
    else if (found->culprit.kind == GS_CALL_EDIT && seen->edit_is_spare)
        text_add(&out->fix, "Remove the division at %s.", spell_line(found, found->culprit.site).s);
    else if (found->culprit.kind == GS_CALL_EDIT && !is_in_c(found))
        text_add(&out->fix,
                 "Replace the division at %s with scaler.unscale_(optimizer), which scaler.step() knows "
                 "not to repeat.",
                 spell_line(found, found->culprit.site).s);
}

const rule double_unscale = {
    .id = "double-unscale",
    .severity = SEVERITY_ERROR,
    .group = GROUP_ORDER,
    .summary = "The same gradients were unscaled twice",
    .harm = "A division by hand and the scaler's own leave them thousands of times too small. Two calls of unscale_ "
            "make PyTorch raise \"unscale_() has already been called\".",
    .quiet_on = "Dividing by the number of microbatches, tokens or ranks.",
    .fix = "Unscale once per update, before everything that needs the true gradients.",
    .explained_by = (const char *const[]){"missing-zero-grad", "unscale-mid-accumulation", "double-step", NULL},
    .redundant_if_explained = true,
    .scope = PER_OPTIMIZER,
    .evidence_size = sizeof(evidence),
    .updates_in_order = 1,
    .calls = CALL(UNSCALE) | CALL(EDIT) | CALL(STEP),
    .on_call = on_call,
    .describe = describe_division,
};
