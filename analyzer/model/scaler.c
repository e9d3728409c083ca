#include "analyzer/model/scaler.h"

#include <math.h>
#include <string.h>

/* Ten halvings are a thousandfold: no routine overflow needs more, once the opening search is over. */
enum { SPIRAL_SKIPS = 10 };

/* A log may never show the same scale twice. The search for the scale is over after this many applied updates. */
enum { UPDATES_PAST_THE_SEARCH = 100 };

scaler *scalers_find(scaler_set *set, int id, bool *is_new)
{
    scaler *found = NULL, *oldest = &set->scalers[0];
    for (int slot = 0; slot < set->count && !found; slot++) {
        scaler *each = &set->scalers[slot];
        found = each->id == id ? each : NULL;
        oldest = each->last_use < oldest->last_use ? each : oldest;
    }
    *is_new = !found;
    if (!found) {
        found = set->count < MODELLED_SCALERS ? &set->scalers[set->count++] : oldest;
        *found = (scaler){.id = id,
                          .slot = (int)(found - set->scalers),
                          .policy = gs_call_of(GS_CALL_NONE, 0, 0),
                          .forced.call = gs_call_of(GS_CALL_NONE, 0, 0),
                          .scale = NAN,
                          .last.scale = NAN,
                          .applied_scale = NAN,
                          .opening = true};
    }
    found->last_use = ++set->clock;
    return found;
}

int scaler_id_of(const record *update)
{
    return update->scaler != GS_NONE ? update->scaler : -2 - update->optimizer % (1 << 30);
}

bool is_hidden_from_scaler(const record *update)
{
    bool is = update->skipped && update->scaler != GS_NONE && update->call_count > 0;
    for (const gs_call *each = update->calls; is && each < update->calls + update->call_count; each++)
        is = each->kind != GS_CALL_UNSCALE && each->kind != GS_CALL_STEP;
    return is;
}

static void follow_rise(scaler *model, const gs_call *call, double from, double to, bool is_by_hand)
{
    if (!(to > from))
        return;
    model->forced.call = is_by_hand ? *call : gs_call_of(GS_CALL_NONE, 0, 0);
    model->forced.times += is_by_hand;
    model->forced.from = from;
    model->forced.to = to;
}

void scaler_apply(scaler *model, const gs_call *call)
{
    if (call->flags & GS_FAILED)
        return;
    if (call->kind == GS_CALL_SCALER_NEW || call->kind == GS_CALL_SCALER_LOAD) {
        if (call->kind == GS_CALL_SCALER_LOAD && model->ticks > 0)
            follow_rise(model, call, model->scale, call->policy.scale, true);
        model->policy = *call;
        model->scale = call->policy.scale;
        model->change_site = call->site;
    } else if (call->kind == GS_CALL_UPDATE) {
        follow_rise(model, call, call->update.before, call->update.after, call->flags & GS_SET);
        model->change_site = call->update.after != call->update.before ? call->site : model->change_site;
        model->scale = call->update.after;
    } else if (call->kind == GS_CALL_UNSCALE) {
        model->scale = call->unscale.scale;
    } else if (call->kind == GS_CALL_SCALE) {
        model->has_scaled = true;
    }
}

/* A summary has one optimizer to a scaler, and may imply turns of it that have no record. */
static int ticks_of_summary(tick own, tick complete[MOST_TICKS_OF_A_RECORD])
{
    int count = 0;
    training_end how = own.certainty.ending;
    if (own.certainty.grew_unseen)
        complete[count++] =
            (tick){.step = own.step - 1, .scale = own.scale, .scale_after = own.scale, .certainty.is_summary = true};
    if (!own.skipped && how != GOES_ON) {
        complete[count] = own;
        complete[count++].certainty.ending = GOES_ON;
        own.step += how == GAVE_UP_AT_THE_FLOOR;
        own.skipped = true;
    }
    complete[count++] = own;
    return count;
}

int scaler_gather(scaler *model, int optimizer_slot, const tick *update, tick complete[MOST_TICKS_OF_A_RECORD])
{
    if (update->certainty.is_summary)
        return ticks_of_summary(*update, complete);
    uint32_t bit = 1u << optimizer_slot;
    int count = 0;
    if (model->gathered && ((model->gathered & bit) || model->pending.scale != update->scale)) {
        complete[count++] = model->pending;
        model->optimizers = model->gathered;
        model->gathered = 0;
    }
    bool is_partial = model->gathered && (model->pending.is_partial || update->skipped != model->pending.skipped);
    if (!model->gathered || (update->skipped && !model->pending.skipped))
        model->pending = *update;
    model->pending.is_partial = is_partial;
    model->gathered |= bit;
    /* The first turn shows who shares the scaler; a later newcomer gets one tick to itself. */
    if (model->optimizers && (model->gathered & model->optimizers) == model->optimizers) {
        complete[count++] = model->pending;
        model->optimizers = model->gathered;
        model->gathered = 0;
    } else if (!(model->optimizers & bit) && model->optimizers) {
        model->optimizers |= bit;
    }
    return count;
}

bool undoes_forcing(const scaler *model, double scale)
{
    return model->forced.call.kind != GS_CALL_NONE && scale > model->forced.from;
}

bool has_regrown(double from, double lowest, double now)
{
    return now > lowest && now >= 1 && !(now < sqrt(from) * sqrt(lowest) * (1 - 1e-9));
}

bool is_incurable(const origin *born)
{
    return born && (born->phase != PHASE_BACKWARD || born->curable == 0);
}

bool scaler_is_searching(const scaler *model)
{
    return model->opening && 2 * model->streak.incurable < model->streak.length;
}

static bool makes_a_spiral(const scaler *model, const tick *now)
{
    bool is_long = model->streak.length >= SPIRAL_SKIPS;
    if (now->certainty.ending != GOES_ON || now->certainty.placement == BETWEEN_COUNTS)
        return now->certainty.ending != GOES_ON;
    /* Without the whole way down, or the updates in between, only a scale of 1 or less is proof. */
    if (now->certainty.placement == UNCOUNTED)
        return is_long && now->scale_after <= 1;
    if (is_long && isnan(model->streak.first_scale) && now->scale_after <= 1)
        return true;

    double backoff = model->policy.policy.backoff > 0 ? model->policy.policy.backoff : 0.5;
    bool falls_below_one = now->scale < model->streak.first_scale && now->scale * backoff < 1;
    return (is_long && (falls_below_one || now->certainty.has_no_scale)) || model->streak.unchanged >= SPIRAL_SKIPS;
}

void scaler_begin_tick(scaler *model, const tick *now)
{
    model->ever_scaled |= islessgreater(now->scale, 1) || islessgreater(now->scale_after, 1);
    if (!now->skipped)
        return;
    if (model->streak.length++ == 0) {
        model->streak.first_step = now->step;
        model->streak.first_scale = now->scale;
    }
    bool unchanged = model->streak.length > 1 && now->scale == model->last.scale;
    model->streak.unchanged = unchanged ? model->streak.unchanged + 1 : 1;
    model->streak.is_hidden = now->is_hidden && (model->streak.length == 1 || (model->streak.is_hidden && unchanged));
    model->streak.incurable += is_incurable(now->origin);
    if (is_incurable(now->origin) && model->streak.length <= 64)
        model->streak.incurable_at |= UINT64_C(1) << (model->streak.length - 1);
    model->streak.is_unplaced |= now->certainty.placement != PLACED;
    model->streak.is_spiral |= makes_a_spiral(model, now);
}

void scaler_end_tick(scaler *model, const tick *now)
{
    model->ticks += now->span;
    model->last = *now;
    if (!now->skipped) {
        model->opening = false;
        model->steady |= now->scale >= model->applied_scale || now->span == 0;
        /* A log that shows the scale only at overflows shows that it held by having none. */
        model->steady |=
            now->certainty.is_summary && (model->applied >= UPDATES_PAST_THE_SEARCH ||
                                          (isnan(now->scale) && model->applied > 0 && !model->streak.length));
        model->applied_scale = now->scale;
        model->applied += now->span;
        memset(&model->streak, 0, sizeof model->streak);
    }
}

void scaler_forget(scaler *model)
{
    memset(&model->streak, 0, sizeof model->streak);
    model->gathered = 0;
    model->scale = NAN;
    model->has_scaled = true;
}

void scaler_restart(scaler *model)
{
    scaler_forget(model);
    model->opening = true;
    model->steady = false;
    model->applied = 0;
    model->last.scale = model->applied_scale = NAN;
}
