#include "analyzer/engine/rule.h"

typedef struct {
    double carried, divided_by;
} evidence;

/* PyTorch refuses an update() before any gradient has been checked. */
static void see_refused_update(context *now, const gs_call *update)
{
    for (int slot = 0; slot < now->loop->optimizer_count; slot++) {
        const gradients *each = &now->loop->optimizers[slot];
        if (each->held.passes > 0 && each->held.carrying == CARRIES_SCALE && !(update->flags & GS_SET)) {
            attach_error(now, raise_on(now, update), update);
            return;
        }
    }
}

static void see_unscale(context *now, const gs_call *call)
{
    const gradients *of = now->gradients;
    double factor = of->held.hand_factor;
    bool rescaled_by_hand = factor != 1 && !isnan(factor) && !nearly(factor * of->held.passes, 1);
    if (of->held.unsure || of->held.carrying != CARRIES_SCALE || of->held.leftovers > 0 || rescaled_by_hand ||
        (call->flags & (GS_FAILED | GS_NONFINITE | GS_OVERLAP)))
        return;
    uint64_t number = 0;
    for (const pass *each; (each = loop_next_pass(now->loop, of, &number));) {
        double carried = each->call.backward.scale;
        if (each->call.scaler == call->scaler && !(each->call.flags & GS_TWICE) &&
            fabs(carried - call->unscale.scale) > 0) {
            gs_call update = gs_call_of(GS_CALL_UPDATE, now->scaler->change_site, 0);
            *(evidence *)raise_on(now, &update)->evidence = (evidence){carried, call->unscale.scale};
            return;
        }
    }
}

static void on_call(context *now, const gs_call *call)
{
    if (call->kind == GS_CALL_UPDATE && (call->flags & GS_FAILED))
        see_refused_update(now, call);
    else if (call->kind == GS_CALL_UNSCALE && now->gradients && now->scaler)
        see_unscale(now, call);
}

static void describe_change(const finding *found, description *out)
{
    const evidence *seen = found->evidence;
    if (found->error)
        say(out, "Why", "update() was called while gradients were still being accumulated, before any step.");
    else
        say(out, "Damage", "A microbatch that carried the scale %s was divided by %s, so it counted %s times.",
            spell_scale(seen->carried).s, spell_scale(seen->divided_by).s,
            spell_number(seen->carried / seen->divided_by).s);
}

const rule scale_change_mid_accumulation = {
    .id = "scale-change-mid-accumulation",
    .severity = SEVERITY_ERROR,
    .group = GROUP_ACCUMULATION,
    .summary = "The scale was updated in the middle of an update's microbatches",
    .harm = "Their gradients carry different scales and are all divided by the last, so some count double or half.",
    .quiet_on = "A shared scaler that is updated only when none of its optimizers is accumulating.",
    .fix = "Update the scaler only after every optimizer that it serves has stepped, or let them all accumulate "
           "over the same microbatches.",
    .evidence_size = sizeof(evidence),
    .updates_in_order = 2,
    .calls = CALL(UNSCALE) | CALL(UPDATE),
    .on_call = on_call,
    .describe = describe_change,
};
