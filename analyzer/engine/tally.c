#include "analyzer/engine/tally.h"

enum { MOST_LOST_GUARDS = 64 };

static const double IDLE_RATE = 1e-6; /* of the peak */

bool is_scaled(const tally *counts)
{
    return !isnan(counts->last_scale) &&
           (counts->scaler != GS_NONE || counts->last_scale != 1 || counts->first_scale != 1);
}

bool was_resumed(const observer *of)
{
    return of->restored_an_optimizer ||
           (of->tallies.count > 0 && of->tallies.items[0].first_trainer_step > 1 && of->process->has_calls);
}

static void add_untraced(observer *of, const char *what)
{
    for (size_t i = 0; what && i < of->untraced.count; i++) {
        if (same_string(of->untraced.items[i], what))
            return;
    }
    if (what)
        *LIST_PUSH(of->untraced) = what;
}

static void follow_scale(tally *counts, double scale)
{
    if (!isfinite(scale))
        return;
    if (islessgreater(scale, counts->last_scale)) {
        counts->last_change = scale > counts->last_scale ? 1 : -1;
        counts->steady_updates = 0;
    }
    counts->last_scale = scale;
}

void tally_call(observer *of, const record *in, const gs_call *call)
{
    const uint64_t training =
        CALL(SCALE) | CALL(BACKWARD) | CALL(UNSCALE) | CALL(SCALER_STEP) | CALL(STEP) | CALL(ORIGIN);
    of->saw_training |= (training >> call->kind) & 1;
    of->passes_since_step +=
        call->kind == GS_CALL_BACKWARD && call->optimizer != GS_NONE && !(call->flags & GS_SAME_CALL);
    of->saw_scaler |= call->scaler != GS_NONE;
    of->saw_disabled_scaler |= call->kind == GS_CALL_SCALER_NEW && (call->flags & GS_DISABLED);
    of->saw_refused_scaler |= call->kind == GS_CALL_SCALER_NEW && (call->flags & GS_TURNED_OFF);
    if (call->kind == GS_CALL_UNTRACED && (call->flags & GS_DIRECT))
        of->stray_step_site = process_site(of->process, call->site);
    if (call->kind == GS_CALL_UNTRACED)
        add_untraced(of, process_text(of->process, call->detail));
    if (call->kind == GS_CALL_LOST_GUARD && of->lost_guards.count < MOST_LOST_GUARDS)
        *LIST_PUSH(of->lost_guards) = *call;
    of->checked_precision |= call->kind == GS_CALL_PRECISION;
    if (call->kind == GS_CALL_CHECKPOINT)
        of->checkpoint = (checkpoint){process_text(of->process, call->detail), in->trainer_step - 1};
    of->restored_an_optimizer |=
        call->kind == GS_CALL_OPTIMIZER_LOAD && !(call->flags & GS_EMPTY) && of->tallies.count == 0;
    if (call->kind == GS_CALL_CRASH) {
        of->crash = process_text(of->process, call->detail);
        of->crash_site = process_site(of->process, call->site);
    }
    for (size_t i = 0; call->kind == GS_CALL_UPDATE && i < of->tallies.count; i++) {
        if (of->tallies.items[i].scaler == call->scaler)
            follow_scale(&of->tallies.items[i], call->update.after);
    }
}

/* The front end says whether a rate of 0 is every group's, and a scheduler's doing. */
static bool is_scheduled_to_idle(const tally *counts, const record *update)
{
    gs_call_kind proof = update->learning_rate == 0 ? GS_CALL_NO_RATE : GS_CALL_SCHEDULER;
    for (size_t i = 0; update->learning_rate <= IDLE_RATE * counts->peak_rate && i < update->call_count; i++) {
        if (update->calls[i].kind == proof && update->calls[i].optimizer == update->optimizer)
            return true;
    }
    return false;
}

bool was_mostly_idle(const tally *counts)
{
    return 2 * counts->idle_updates > counts->steps - counts->skipped;
}

void tally_update(observer *of, const record *update, double scale)
{
    size_t i = 0;
    while (i < of->tallies.count && of->tallies.items[i].optimizer != update->optimizer)
        i++;
    of->saw_training = true;
    if (of->passes_since_step > of->most_passes_before_a_step)
        of->most_passes_before_a_step = of->passes_since_step;
    of->passes_since_step = 0;
    if (i == TALLIED_OPTIMIZERS)
        return;
    if (i == of->tallies.count)
        *LIST_PUSH(of->tallies) = (tally){.optimizer = update->optimizer,
                                          .first_trainer_step = update->trainer_step - update->span + 1,
                                          .first_scale = NAN,
                                          .last_scale = NAN};
    tally *counts = &of->tallies.items[i];
    counts->scaler = update->scaler;
    counts->steps += update->span;
    if (update->certainty.placement > counts->certainty.placement)
        counts->certainty.placement = update->certainty.placement;
    counts->certainty.is_summary |= update->certainty.is_summary;
    counts->certainty.hides_skips |= update->certainty.hides_skips;
    counts->skipped += update->skipped;
    counts->recent_skips = counts->recent_skips << 1 | update->skipped;
    counts->last_step = update->step;
    counts->last_trainer_step = update->trainer_step;
    counts->first_scale = isnan(counts->first_scale) ? scale : counts->first_scale;
    counts->peak_rate = update->learning_rate > counts->peak_rate ? update->learning_rate : counts->peak_rate;
    if (!update->skipped)
        counts->idle_updates = is_scheduled_to_idle(counts, update) ? counts->idle_updates + 1 : 0;
    counts->has_norm |= !isnan(update->norm_pre_unscale) || !isnan(update->norm_applied);
    follow_scale(counts, scale);
    counts->steady_updates = update->skipped ? 0 : counts->steady_updates + update->span;
    follow_scale(counts, update->scale_after);
}

void tally_layers(observer *of, const record *update)
{
    for (size_t i = 0; !of->saw_layer_rows && i < update->layer_row_count; i++) {
        const tensor *each = update->layer_rows[i].tensor;
        if (each->role == ROLE_OUTPUT && each->layer)
            *LIST_PUSH(of->outputs) = each->layer;
    }
    of->saw_layer_rows = true;
}

void tally_tick(observer *of, int optimizer, const scaler *scale, const tick *turn)
{
    if (of->saw_scaler && scale->id < 0 && !scale->ever_scaled && !turn->skipped && scale->streak.length == 0)
        return; /* an optimizer outside the scaler says nothing of how far that has settled */
    bool cured = !turn->skipped && scale->streak.length > 0 &&
                 (scaler_is_searching(scale) || (!scale->streak.incurable && !scale->streak.is_spiral)) &&
                 !(scale->streak.is_hidden && turn->scale >= scale->streak.first_scale);
    overflow_list *list = of->is_past_start_up && !scale->opening ? &of->routine : &of->start_up;
    for (int64_t i = 0; cured && i < scale->streak.length; i++) {
        if (i < 64 && (scale->streak.incurable_at >> i & 1))
            continue;
        if (list->count < LISTED_OVERFLOWS) {
            list->steps[list->count] = scale->streak.first_step + i;
            list->optimizers[list->count] = optimizer;
        }
        list->count++;
    }
    of->clean_ticks = turn->skipped ? 0 : of->clean_ticks + turn->span;
    of->is_past_start_up |= !turn->skipped && (turn->scale > scale->last.scale || of->clean_ticks >= SETTLING_UPDATES);
}
