#include "analyzer/engine/rule.h"

typedef struct {
    bool forward_failed; /* in this update */
    bool raised;
} state;

typedef struct {
    double scale;
} evidence;

static void on_call(context *now, const gs_call *call)
{
    state *own = now->state;
    const pass *last = loop_pass(now->loop, now->loop->pass_count);
    const gs_call *backward = call->kind == GS_CALL_BACKWARD ? call : last ? &last->call : NULL;
    own->forward_failed |= call->kind == GS_CALL_BACKWARD && (call->flags & GS_NONFINITE);
    if ((call->flags & GS_FAILED) && (call->flags & GS_ON_NONFINITE)) {
        if (own->forward_failed || !backward || backward->scaler == GS_NONE || !(backward->backward.scale > 1))
            return;
        finding *found = raise_on(now, call);
        found->tentative = own->raised = true;
        ((evidence *)found->evidence)->scale = backward->backward.scale;
        attach_error(now, found, call);
        return;
    }
    bool disproved = call->kind == GS_CALL_ORIGIN && is_incurable(process_origin(now->process, call->detail));
    if (own->raised && (disproved || call->kind == GS_CALL_STEP || call->kind == GS_CALL_BACKWARD)) {
        withdraw_tentative(now);
        own->raised = false;
    }
    own->forward_failed &= call->kind != GS_CALL_STEP;
}

static void describe_abort(const finding *found, description *out)
{
    say(out, "Why",
        "The forward pass was finite and the scale was %s, so this overflow is presumed routine: the "
        "scaler would have skipped the update and backed off. The run ended before that could be proved.",
        spell_scale(((const evidence *)found->evidence)->scale).s);
    text_add(&out->fix, "%s. If the overflows then go on, gstrace will name their origin.",
             found->culprit.kind == GS_CALL_CLIP ? "Remove error_if_nonfinite=True" : "Turn anomaly detection off");
}

const rule abort_on_routine_overflow = {
    .id = "abort-on-routine-overflow",
    .severity = SEVERITY_ERROR,
    .group = GROUP_SET_UP,
    .summary = "A check for inf and NaN ended the run on an overflow that the scaler would have skipped",
    .harm = "A dynamic scale finds its level by overflowing now and then, so error_if_nonfinite and anomaly mode "
            "kill every healthy fp16 run sooner or later.",
    .quiet_on = "A loss that was not finite; a scale of 1 or less; a script that catches the exception and goes on.",
    .fix = "Do not use error_if_nonfinite or anomaly mode together with a scaler.",
    .state_size = sizeof(state),
    .evidence_size = sizeof(evidence),
    .updates_in_order = 1,
    .calls = CALL(BACKWARD) | CALL(CLIP) | CALL(STEP) | CALL(ORIGIN),
    .on_call = on_call,
    .describe = describe_abort,
};
