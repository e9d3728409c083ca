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

/* Passes of other lines may differ by a term's weight. */
static void see_division_by_hand(context *now, const gs_call *edit)
{
    const gradients *of = now->gradients;
    const pass *last = loop_pass(now->loop, of->held.last_pass);
    if (!last || of->held.unsure || of->held.carrying != CARRIES_SCALE || of->held.hand_factor != 1 ||
        of->held.may_hide_division || loop_edit_meaning(now->loop, of, edit) != EDIT_DIVIDES_BY_SCALE)
        return;
    uint64_t number = 0;
    for (const pass *each; (each = loop_next_pass(now->loop, of, &number));) {
        const gs_call *made = &each->call;
        if ((made->flags & GS_BY_HAND) && is_same_loss(made, &last->call) && made->backward.scale != of->held.scale) {
            *(evidence *)raise_on(now, made)->evidence = (evidence){made->backward.scale, of->held.scale};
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
    else if (call->kind == GS_CALL_EDIT && now->gradients)
        see_division_by_hand(now, call);
}

static void describe_change(const finding *found, description *out)
{
    const evidence *seen = found->evidence;
    if (found->error)
        say(out, "Why", "update() was called while gradients were still being accumulated, before any step.");
    else
        say(out, "Damage",
            "A microbatch that carried the scale %s was divided by %s, which multiplied its weight by %s.",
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
    .fix = "Change the scale only after the step. If optimizers share a scaler, let them accumulate over the same "
           "microbatches, or give each its own.",
    .evidence_size = sizeof(evidence),
    .updates_in_order = 2,
    .calls = CALL(UNSCALE) | CALL(EDIT) | CALL(UPDATE),
    .on_call = on_call,
    .describe = describe_change,
};
