#include "tracer/runtime/replay/updates.h"

#include "schemas/common/intern.h"
#include "tracer/runtime/replay/account.h"
#include "tracer/runtime/results.h"
#include "tracer/runtime/send/bad_rows.h"

#include <math.h>
#include <string.h>

/* A gradient norm so many times the largest of late may be where a run begins to diverge. */
static const double SPIKE = 8, NORM_MEMORY = 0.98;

enum { MANY_BAD_PASSES = 8 }; /* more than the views of one batch */

gs_updates *gs_updates_new(const gs_origins *origins, gs_layer_rows *rows)
{
    gs_updates *self = gs_allocate(sizeof *self);
    if (self)
        *self = (gs_updates){.origins = *origins, .rows = rows};
    return self;
}

static void begin_update(account *of)
{
    int64_t step = of->update.step;
    of->update = (gs_record_row){0};
    gs_row_clear(GS_RECORDS, &of->update);
    of->update.step = step;
    of->update.optimizer = of->id;
    of->update.microbatches = 0;
    of->incident = (gs_incident){0};
    of->scaled.gradients.count = 0;
    of->division = NOT_DIVIDED;
    of->given_norm = 0;
    of->was_given = false;
}

static void hold_nothing(account *of)
{
    of->held.gradients.count = 0;
    of->held.unreadable = false;
    of->held.factor = 1;
    of->totals = (gs_totals){0};
    of->consumed = of->used_elsewhere = false;
}

void gs_updates_open(gs_updates *self, const gs_loop_event *event)
{
    account *of = &self->accounts[event->slot];
    of->id = event->call.optimizer;
    of->update.step = 0;
    gs_step_clock_open(gs_records_clock(self->origins.records), event->slot);
    of->hand = (gs_hand_scale){0};
    of->recent_norm = 0;
    of->was_dropped = false;
    of->discards = (gs_discards){0};
    of->weights_hash = of->hash_at_last_pass = of->last_pass = 0;
    hold_nothing(of);
    begin_update(of);
}

static void send_gradient_rows(gs_updates *self, const account *of)
{
    const gs_record_row *update = &of->update;
    double factor = update->norm_pre_unscale > 0 ? update->norm_post_unscale / update->norm_pre_unscale
                                                 : (of->division ? 1 / update->scale : NAN);
    for (size_t i = 0; i < of->scaled.gradients.count; i++) {
        gs_gradient gradient = of->scaled.gradients.items[i];
        gradient.stats.peak *= of->scaled.factor;
        gradient.stats.norm *= of->scaled.factor;
        if (gradient.present && !of->scaled.unreadable)
            gs_layer_rows_add_gradient(self->rows, gradient.tensor, &gradient.stats, gradient.stats.norm * factor);
    }
}

static void end_update(gs_updates *self, account *of, const gs_loop_event *event)
{
    gs_record_row *update = &of->update;
    bool incident = update->origin_id != 0;
    gs_factor_role before = of->hand.role;
    gs_hand_scale_see_update(&of->hand, update->norm_applied / of->norm_from_backward, update->skipped);
    follow_hand_scale(self, of, before);
    update->shard = event->sharded ? GS_SHARD_OF_ONE_RANK : GS_NOT_SHARDED;
    update->collective = event->collective;
    update->elapsed_ms = event->elapsed_ms;
    gs_step_clock *clock = gs_records_clock(self->origins.records);
    update->trainer_step = gs_step_clock_tick(clock, (int)(of - self->accounts));

    bool spikes = of->recent_norm > 0 && update->norm_post_unscale > SPIKE * of->recent_norm;
    of->recent_norm = fmax(of->recent_norm * NORM_MEMORY, update->norm_post_unscale);
    send_gradient_rows(self, of);
    gs_layer_rows_end_update(self->rows,
                             &(gs_update_end){gs_records_seq(self->origins.records), update->step, event->sampled,
                                              incident || spikes, !of->incident.forward.origin.phase});
    bool new_pattern =
        gs_records_end(self->origins.records, update, may_be_scaled_by_hand(of) && gs_hand_scale_is_open(&of->hand));
    gs_forward_end_update(self->origins.forward, !incident);
    gs_plan_end_update(self->origins.planner, incident, new_pattern);
    gs_plan_follow_clock(self->origins.planner, clock);
    gs_bad_rows_forget();
    self->read_other_gradient = self->read_an_overflow = false;
    update->step++;
    begin_update(of);
}

/* Without a scaler, the script's own test for inf may be out of sight. */
static bool gives_up_an_update(account *of)
{
    bool shows_it = gs_discards_see_clearing(&of->discards, of->totals.nonfinite);
    bool has_cause = shows_it || of->incident.forward.origin.phase || of->update.scaler == GS_NONE;
    return of->totals.nonfinite && (of->division || (has_cause && gs_discards_lead_to_steps(&of->discards)));
}

void gs_updates_zero(gs_updates *self, const gs_loop_event *event)
{
    account *of = &self->accounts[event->slot];
    bool unused = !of->consumed && !of->used_elsewhere && of->update.microbatches > 0;
    record(self, event->call, of);
    if (event->call.flags & GS_PARTIAL)
        return;
    if (unused && gives_up_an_update(of)) {
        of->update.skipped = true;
        of->update.origin_id = gs_incident_record(&self->origins, &of->incident, &of->update, 0);
        end_update(self, of, event);
        of->was_dropped = true;
    } else {
        if (unused)
            gs_incident_record(&self->origins, &of->incident, &of->update, GS_DROPPED);
        begin_update(of);
    }
    hold_nothing(of);
}

void gs_updates_begin_weights(gs_updates *self, int slot)
{
    self->accounts[slot].weights_hash = 1;
    gs_state_hold_back(self->origins.state, self->read_an_overflow);
}

void gs_updates_weight(gs_updates *self, const gs_probed *probed)
{
    account *of = &self->accounts[probed->slot];
    const gs_stats *stats = gs_result(probed->ticket);
    uint64_t bits = 0;
    if (stats)
        memcpy(&bits, &stats->norm, sizeof bits);
    if (of->weights_hash)
        of->weights_hash = gs_hash_mix(of->weights_hash, bits) | 1;
}

static bool holds_a_scaled_overflow(const gs_updates *self)
{
    bool does = false;
    for (const account *of = self->accounts; of < self->accounts + GS_MAX_OPTIMIZERS; of++)
        does |= of->totals.nonfinite && !of->consumed && of->update.scale > 1 && !of->incident.forward.origin.phase;
    return does;
}

void gs_updates_call(gs_updates *self, const gs_loop_event *event)
{
    gs_call call = event->call;
    for (int i = 0; i < 2; i++) {
        if (event->tickets[i])
            call.operands[i] = gs_result_number(event->tickets[i]);
    }
    if (call.kind == GS_CALL_FORWARD)
        gs_step_clock_see_pass(gs_records_clock(self->origins.records));
    self->uses_fp16 |= call.kind == GS_CALL_FORWARD && (call.flags & GS_IN_FP16);
    self->read_an_overflow |= call.kind == GS_CALL_READ && holds_a_scaled_overflow(self);
    self->read_other_gradient |= call.kind == GS_CALL_READ && event->slot == GS_NONE;
    if (event->slot != GS_NONE) {
        call.optimizer = self->accounts[event->slot].id;
        self->accounts[event->slot].discards.was_looked_at |= call.kind == GS_CALL_READ;
        self->accounts[event->slot].consumed |= call.kind == GS_CALL_CLOSURE;
        call.flags |= call.kind == GS_CALL_READ && self->accounts[event->slot].totals.nonfinite ? GS_NONFINITE : 0;
    }
    gs_records_add(self->origins.records, &call);
}

static void add_pass(gs_updates *self, account *of, const gs_loss *loss, const gs_incident *seen)
{
    if (of->consumed)
        begin_update(of);
    gs_record_row *update = &of->update;
    gs_call call = loss->call;
    gs_factor_role before = of->hand.role;
    gs_hand_scale_see_pass(&of->hand, call.backward.scale == 1 ? loss->factor : 1, update->microbatches == 0,
                           self->uses_fp16);
    double earlier_losses = update->microbatches++ ? update->loss : 0;
    update->loss = call.backward.loss;
    /* A plain pass beside scaled ones, as for a penalty, does not speak for the update. */
    if (call.scaler != GS_NONE || update->scaler == GS_NONE) {
        update->scale = call.backward.scale;
        update->scaler = call.scaler;
    }
    update->loss_factor = loss->factor;
    follow_hand_scale(self, of, before);
    update->loss += earlier_losses;
    if (of->division == SHRUNK_BY_THE_SCALE) {
        of->division = NOT_DIVIDED;
        update->norm_post_unscale = NAN;
    }
    gs_incident_merge(&of->incident, seen, update->microbatches);
    of->consumed = of->used_elsewhere = of->was_dropped = false;
    of->last_pass = self->passes;
    gs_discards_see_pass(&of->discards, &call, update->microbatches == 1);

    /* Twenty-four bits, so that the hash survives being stored as a float. */
    call.backward.weights = of->weights_hash ? (double)(of->weights_hash >> 40) : NAN;
    if (of->weights_hash && of->hash_at_last_pass && of->weights_hash != of->hash_at_last_pass)
        gs_plan_hash_weights(self->origins.planner);
    of->hash_at_last_pass = of->weights_hash;
    call.optimizer = of->id;
    gs_records_add_pass(self->origins.records, &call, loss->terms);
}

void gs_updates_backward(gs_updates *self, const gs_backward *pass, const gs_loss *loss)
{
    gs_loss each = *loss;
    bool is_surrogate = self->read_other_gradient && loss->may_be_surrogate;
    gs_handover handover = self->read_an_overflow ? GS_HANDED_TO_THE_MODEL
                           : is_surrogate         ? GS_HANDED_TO_THE_LOSS
                                                  : GS_HANDED_NOTHING;
    gs_incident seen = gs_incident_of_pass(&self->origins, &loss->call, &pass->root, loss->bad_targets, handover);
    if (!seen.forward.origin.phase) /* the loss has only taken in a scaled gradient's overflow */
        each.call.flags &= ~(uint32_t)GS_NONFINITE;
    each.call.flags |= self->read_other_gradient && loss->is_odd ? GS_AFTER_FETCH : 0;
    self->passes++;
    gs_step_clock_see_pass(gs_records_clock(self->origins.records));
    for (int slot = 0; slot < GS_MAX_OPTIMIZERS; slot++) {
        if (pass->reached & (1u << slot)) {
            add_pass(self, &self->accounts[slot], &each, &seen);
            each.call.flags |= GS_SAME_CALL;
        }
        self->accounts[slot].weights_hash = 0;
    }
    if (pass->reached == 0) {
        gs_records_add_pass(self->origins.records, &loss->call, loss->terms);
        gs_record_row none = {.optimizer = GS_NONE, .scale = loss->call.backward.scale};
        seen.forward = seen.forward.origin.phase ? seen.forward : seen.replaced;
        gs_incident_record(&self->origins, &seen, &none, GS_DROPPED);
    }
}

void gs_updates_step(gs_updates *self, const gs_loop_event *event)
{
    account *of = &self->accounts[event->slot];
    gs_record_row *update = &of->update;
    gs_call call = event->call;
    call.flags |= gs_result_number(event->tickets[0]) > 0 ? GS_SKIPPED : 0;
    call.step.norm = of->totals.norm;
    call.step.own_scale = gs_result_number(event->tickets[2]);
    if (call.flags & GS_FAILED) {
        record(self, call, of);
        return;
    }
    of->is_idle_step = of->was_dropped && (call.flags & GS_EMPTY);
    of->was_dropped = false;
    if (of->is_idle_step)
        return;
    if (update->microbatches == 0 && !of->division)
        update->norm_pre_unscale = NAN;
    if (!of->division && update->scale == 1) {
        update->norm_post_unscale = update->norm_pre_unscale;
        of->division = DIVIDED;
    }
    update->skipped = call.flags & GS_SKIPPED;
    update->norm_applied = of->totals.norm;
    update->learning_rate = gs_result_number(event->tickets[1]);
    gs_incident_record_evaluation(&self->origins, false);
    update->origin_id = gs_incident_record(&self->origins, &of->incident, update, 0);
    record(self, call, of);

    /* Where the optimizer skips by itself, the live side did not know of the skip, and so has not scanned the state. */
    bool came_late = gs_results_lag() && !(event->call.flags & GS_SKIPPED);
    if (came_late && (update->origin_id || of->totals.nonfinite))
        gs_plan_want_scan(self->origins.planner, true);
    of->consumed = true;
    gs_discards_see_step(&of->discards);
    if (!update->skipped)
        of->hash_at_last_pass = 0;
    for (int slot = 0; slot < GS_MAX_OPTIMIZERS; slot++)
        self->accounts[slot].used_elsewhere |= slot != event->slot && self->accounts[slot].last_pass == of->last_pass;
}

void gs_updates_end(gs_updates *self, const gs_loop_event *event)
{
    if (!self->accounts[event->slot].is_idle_step)
        end_update(self, &self->accounts[event->slot], event);
}

bool gs_updates_has_incident(const gs_updates *self, int slot)
{
    return self->accounts[slot].incident.forward.origin.phase || self->accounts[slot].totals.nonfinite;
}

bool gs_updates_have_begun(const gs_updates *self)
{
    return self->passes > 0;
}

void gs_updates_finish(gs_updates *self)
{
    for (int slot = 0; slot < GS_MAX_OPTIMIZERS; slot++) {
        account *of = &self->accounts[slot];
        if (!of->consumed && !of->used_elsewhere && of->update.microbatches > 0)
            gs_incident_record(&self->origins, &of->incident, &of->update, GS_DROPPED);
    }
    gs_incident_record_evaluation(&self->origins, true);
    gs_incident last = {.forward = gs_forward_dropped(self->origins.forward, true)};
    int64_t reruns = gs_forward_bad_reruns(self->origins.forward);
    if (last.forward.origin.phase && reruns >= MANY_BAD_PASSES)
        gs_note("After the last backward pass, at least %lld more forward passes gave inf or NaN. Training had stopped "
                "there, and a finding counts them as one batch.",
                (long long)reruns + 1);
    gs_record_row none = {.optimizer = GS_NONE, .scale = NAN};
    gs_records *records = self->origins.records;
    if (gs_incident_record(&self->origins, &last, &none, GS_DROPPED))
        gs_layer_rows_end_update(self->rows,
                                 &(gs_update_end){gs_records_seq(records), gs_records_step(records), .incident = true});
}
