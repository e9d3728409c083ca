#include "analyzer/engine/rule.h"

typedef struct {
    bool after_step;
    bool other_waits; /* another optimizer has the same pass, and has never stepped */
    double scale;
} evidence;

static bool leaves_another_waiting(const loop *model, const gradients *of)
{
    const pass *last = loop_pass(model, of->held.last_pass);
    for (int slot = 0; last && of->held.leftovers > 0 && slot < model->optimizer_count; slot++) {
        if (slot != of->slot && (last->holders & (1u << slot)) && model->optimizers[slot].steps == 0)
            return true;
    }
    return false;
}

static void on_call(context *now, const gs_call *call)
{
    const gradients *of = now->gradients;
    if (of->awaiting == GS_CALL_UPDATE || of->scaler != call->scaler || (call->flags & GS_OVERLAP) || of->held.unsure)
        return;
    if (call->kind == GS_CALL_UNSCALE && (call->flags & GS_IN_SCALER))
        return; /* the scaler's own business; the step that it is part of has been judged */
    bool is_fresh = of->held.passes > 0 && of->held.carrying != CARRIES_DIVIDED;
    bool was_cleared = of->held.leftovers == 0 && of->held.division.kind == GS_CALL_NONE;
    if (!is_fresh || (of->awaiting == GS_CALL_UNSCALE && !was_cleared))
        return;
    finding *found = raise_on(now, call);
    *(evidence *)found->evidence =
        (evidence){of->awaiting == GS_CALL_STEP, leaves_another_waiting(now->loop, of), of->held.scale};
    attach_error(now, found, call);
}

static void describe_gap(const finding *found, description *out)
{
    const evidence *seen = found->evidence;
    const char *update = is_in_c(found) ? "gstrace_scaler_update" : "scaler.update()";
    say(out, "Why",
        "The batch before was %s, and the scaler was never told that it was over. The scale stays at %s "
        "whatever overflows.",
        seen->after_step ? "stepped" : "unscaled and then dropped", spell_scale(seen->scale).s);
    text_add(&out->fix,
             seen->after_step ? "Call %s after every step."
                              : "Call %s also on the path that drops a batch, "
                                "or let the scaler's own step skip it.",
             update);
    if (seen->other_waits)
        text_add(&out->fix,
                 " But first check that %s names the right optimizer: another one holds this pass's "
                 "gradients and has never stepped.",
                 spell_line(found, found->culprit.site).s);
}

const rule missing_update = {
    .id = "missing-update",
    .severity = SEVERITY_ERROR,
    .group = GROUP_ORDER,
    .summary = "The scaler was not updated between two batches",
    .harm = "The scale never backs off or grows. PyTorch raises \"step() has already been called\" or \"unscale_() has "
            "already been called\" on the next batch, which is not where the mistake is.",
    .quiet_on = "Several optimizers that share one update() per batch.",
    .fix = "Call scaler.update() once after every step, also when a batch is dropped after unscale_.",
    .scope = PER_OPTIMIZER,
    .evidence_size = sizeof(evidence),
    .updates_in_order = 2,
    .calls = CALL(UNSCALE) | CALL(SCALER_STEP),
    .on_call = on_call,
    .describe = describe_gap,
};
