#include "tracer/runtime/replay/updates.h"

#include "schemas/common/intern.h"
#include "tracer/runtime/replay/discards.h"
#include "tracer/runtime/replay/hand_scale.h"
#include "tracer/runtime/replay/snapshot.h"
#include "tracer/runtime/results.h"
#include "tracer/runtime/send/bad_rows.h"

#include <math.h>
#include <string.h>

static const double DIVISION_TOLERANCE = 1.01; /* of a division by hand, for gradients rounded to 16 bits */

/* A hand-written scaler may divide and clip in one multiplication. That looks like a deep clip, so it gives way to any
 * division that follows. */
typedef enum { NOT_DIVIDED, SHRUNK_BY_THE_SCALE, DIVIDED } division;

/* A gradient norm so many times the largest of late may be where a run begins to diverge. */
static const double SPIKE = 8, NORM_MEMORY = 0.98;

enum { MANY_BAD_PASSES = 8 }; /* more than the views of one batch */

static const double MOST_RANKS = 64; /* or microbatches, by which a script may divide together with the scale */

typedef struct {
    gs_snapshot held, arriving;
    gs_totals totals;      /* of `held` */
    gs_snapshot scaled;    /* as they were before the division: the update's layer rows */
    gs_ticket first_probe; /* of `arriving` */

    gs_record_row update;
    gs_hand_scale hand;
    gs_incident incident;
    gs_discards discards;
    double norm_from_backward;
    double recent_norm; /* the largest of late, unscaled */
    double given_norm;  /* of what a library has given the real optimizer in this update */
    bool was_given;
    uint64_t last_pass;
    int id;
    division division;
    bool consumed;
    bool was_dropped;    /* the last update ended as the script cleared its bad gradients, and no pass has come since */
    bool is_idle_step;   /* the step that is ending had nothing to apply after that, and so is no further update */
    bool used_elsewhere; /* another optimizer has stepped on the last pass */

    uint64_t weights_hash, hash_at_last_pass; /* 0 if not taken */
} account;

struct gs_updates {
    gs_origins origins;
    gs_layer_rows *rows;
    account accounts[GS_MAX_OPTIMIZERS];
    uint64_t passes;
    gs_call open_clip;
    double added_norm; /* of the terms that the script is adding */
    bool uses_fp16;
    bool read_other_gradient; /* in this update, of a tensor that no optimizer has */
    bool read_an_overflow;    /* in this update */
};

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

static void record(gs_updates *self, gs_call call, const account *of)
{
    call.optimizer = of->id;
    call.flags |= (of->totals.nonfinite ? GS_NONFINITE : 0) | (of->totals.present == 0 ? GS_EMPTY : 0);
    gs_records_add(self->origins.records, &call);
}

static void multiply(account *of, double factor)
{
    of->held.factor *= factor;
    of->totals = gs_totals_times(of->totals, factor);
}

static void lose_sight(account *of)
{
    of->held.unreadable = true;
    of->totals = gs_snapshot_totals(&of->held);
}

static void note_frontier(account *of)
{
    const gs_gradient *frontier = gs_snapshot_frontier(&of->held);
    if (frontier)
        gs_incident_add_gradient(&of->incident, frontier->tensor, &frontier->stats, of->first_probe);
}

/* Takes the gradients as they are now for the update's "before the division". Bad ones are kept as backward left them,
 * since a clip spreads NaN over all of them. */
static void keep_as_scaled(account *of, bool after_backward)
{
    if (of->incident.frontier.origin.phase && !after_backward)
        return;
    gs_snapshot_copy(&of->scaled, &of->held);
    of->update.norm_pre_unscale = of->totals.norm;
    of->update.inf_count = of->totals.inf_count;
    of->update.nan_count = of->totals.nan_count;
    of->update.zero_count = of->totals.zero_count;
    if (of->totals.nonfinite)
        note_frontier(of);
}

static void divide(account *of, double scale, division how)
{
    if (how <= of->division)
        return;
    keep_as_scaled(of, false);
    of->update.norm_post_unscale = of->update.norm_pre_unscale * (float)(1 / scale);
    of->division = how;
}

/* Only a loss that is known to have met no scaler can be scaled by hand. */
static bool may_be_scaled_by_hand(const account *of)
{
    return of->update.scale == 1 && of->update.loss_factor != 1;
}

/* After each sign of what the loss's factor is. */
static void follow_hand_scale(gs_updates *self, account *of, gs_factor_role before)
{
    if (of->hand.role != before)
        gs_records_decide(self->origins.records, of->id, of->hand.role == GS_FACTOR_IS_SCALE);
    if (of->hand.role == GS_FACTOR_IS_SCALE && may_be_scaled_by_hand(of)) {
        of->update.scale = of->update.loss_factor;
        of->update.loss /= of->update.scale;
    }
}

static void see_ratio(gs_updates *self, account *of, double ratio)
{
    gs_factor_role before = of->hand.role;
    if (may_be_scaled_by_hand(of))
        gs_hand_scale_see_ratio(&of->hand, ratio);
    follow_hand_scale(self, of, before);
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
    return of->totals.nonfinite &&
           (shows_it || of->division || of->incident.forward.origin.phase || of->update.scaler == GS_NONE);
}

static void zero(gs_updates *self, account *of, const gs_loop_event *event, gs_call call)
{
    bool unused = !of->consumed && !of->used_elsewhere && of->update.microbatches > 0;
    record(self, call, of);
    if (call.flags & GS_PARTIAL)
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

void gs_updates_zero(gs_updates *self, const gs_loop_event *event)
{
    zero(self, &self->accounts[event->slot], event, event->call);
}

void gs_updates_gradient(gs_updates *self, const gs_probed *probed)
{
    account *of = &self->accounts[probed->slot];
    const gs_stats *stats = gs_result(probed->ticket);
    if (of->arriving.gradients.count == 0)
        gs_results_keep_kernels(of->first_probe = probed->ticket);
    gs_gradient *gradient = GS_PUSH(of->arriving.gradients);
    if (gradient)
        *gradient = (gs_gradient){probed->tensor, probed->present, probed->share, stats ? *stats : (gs_stats){0}};
    of->arriving.unreadable |= probed->present && !stats;
}

static void look_for_division(gs_updates *self, account *of, const gs_call *edit)
{
    double ratio = edit->edit.ratio;
    bool is_multiple = edit->detail == GS_EDIT_UNIFORM || edit->detail == GS_EDIT_SOME;
    if (is_multiple)
        see_ratio(self, of, ratio);
    double scale = of->update.scale;
    if (!islessgreater(scale, 1))
        return;
    if (is_multiple && gs_divides_by(ratio, scale, MOST_RANKS))
        divide(of, scale, DIVIDED);
    else if (ratio * scale <= DIVISION_TOLERANCE)
        divide(of, scale, SHRUNK_BY_THE_SCALE);
}

/* Records what the script did to the gradients. False if it cleared them, which has then been booked. */
static bool book_edit(gs_updates *self, account *of, const gs_loop_event *event)
{
    gs_call call = event->call;
    gs_change change = gs_snapshot_compare(&of->held, &of->arriving, &call);
    if (event->reason == GS_MEASURE_LEFTOVERS && change != GS_ZEROED)
        return true;
    if (change != GS_UNCHANGED && event->reason == GS_MEASURE_CHECK)
        gs_plan_check_edits(self->origins.planner);
    if (change != GS_UNCHANGED && (call.flags & GS_APPROXIMATE_LINE))
        gs_plan_count_edit_without_line(self->origins.planner);
    if (change == GS_ZEROED || change == GS_PARTLY_ZEROED) {
        uint32_t flags = (call.flags & GS_APPROXIMATE_LINE) | GS_BY_HAND | (change == GS_ZEROED ? 0 : GS_PARTIAL);
        gs_loop_event closing = {.collective = -1, .elapsed_ms = -1};
        zero(self, of, &closing, gs_call_of(GS_CALL_ZERO, call.site, flags));
        return change != GS_ZEROED;
    }
    if (change == GS_EDITED) {
        record(self, call, of);
        if (!of->consumed)
            look_for_division(self, of, &call);
    }
    return true;
}

void gs_updates_measured(gs_updates *self, const gs_loop_event *event)
{
    account *of = &self->accounts[event->slot];
    of->arriving.factor = 1;
    bool compare = event->reason != GS_MEASURE_BACKWARD && event->reason != GS_MEASURE_LIBRARY;
    bool kept = !compare || book_edit(self, of, event);

    gs_snapshot spare = of->held;
    of->held = of->arriving;
    of->arriving = (gs_snapshot){.gradients = {.items = spare.gradients.items, .capacity = spare.gradients.capacity}};
    of->totals = gs_snapshot_totals(&of->held);
    if (event->reason == GS_MEASURE_BACKWARD && of->division != DIVIDED) {
        keep_as_scaled(of, true);
        of->norm_from_backward = of->totals.norm;
        of->update.grad_peak = gs_snapshot_fp16_peak(&of->held);
    }
    if (kept && of->totals.nonfinite && !of->consumed)
        note_frontier(of);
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

void gs_updates_added_term(gs_updates *self, const gs_probed *probed)
{
    const gs_stats *stats = gs_result(probed->ticket);
    self->added_norm = hypot(self->added_norm, stats ? stats->norm * probed->factor : NAN);
}

void gs_updates_addition(gs_updates *self, const gs_call *call, uint32_t slots)
{
    for (; slots; slots &= slots - 1) {
        const account *of = &self->accounts[__builtin_ctz(slots)];
        gs_call each = *call;
        each.addition.term = self->added_norm;
        each.addition.gradients = of->totals.norm;
        record(self, each, of);
    }
    self->added_norm = 0;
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
    gs_discards_see_pass(&of->discards, &call);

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
    self->passes++;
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
        gs_incident_record(&self->origins, &seen, &none, GS_DROPPED);
    }
}

void gs_updates_hooked(gs_updates *self, const gs_loop_event *event)
{
    const account *of = &self->accounts[event->slot];
    if (of->division || !gs_snapshot_is_clamped(&of->held) || of->totals.norm != of->update.norm_pre_unscale)
        return;
    gs_call call = event->call;
    call.detail = GS_EDIT_CLAMPED;
    call.edit.bound = of->totals.peak;
    call.edit.after = of->totals.norm;
    record(self, call, of);
}

void gs_updates_unscale(gs_updates *self, const gs_loop_event *event)
{
    account *of = &self->accounts[event->slot];
    gs_call call = event->call;
    call.unscale.scale = gs_result_number(event->tickets[0]);
    call.unscale.norm = of->totals.norm;
    record(self, call, of);
    if (call.flags & (GS_FAILED | GS_PARTIAL))
        return;
    of->update.scaler = call.scaler;
    if (isnan(of->update.scale))
        of->update.scale = call.unscale.scale;
    see_ratio(self, of, 1 / call.unscale.scale);
    divide(of, call.unscale.scale, DIVIDED);
    if (isnan(call.unscale.scale))
        lose_sight(of);
    else
        multiply(of, (float)(1 / call.unscale.scale)); /* as a float, it is inf from a scale of 2^-128 down */
}

/* A total of NaN, as from another optimizer's overflow, makes NaN of every gradient that the clip reaches. */
static double factor_of_clip(const gs_call *call)
{
    double factor = call->clip.threshold / (call->clip.seen + GS_CLIP_EPSILON);
    return factor > 1 || isnan(call->clip.threshold) ? 1 : factor;
}

void gs_updates_begin_clip(gs_updates *self, const gs_loop_event *event)
{
    gs_call *call = &self->open_clip;
    *call = event->call;
    call->clip.threshold = gs_result_number(event->tickets[0]);
    call->clip.seen = gs_result_number(event->tickets[1]);
    if (event->slot == GS_NONE)
        return;
    account *of = &self->accounts[event->slot];
    of->discards.was_looked_at = true;
    call->optimizer = of->id;
    call->flags |= of->totals.nonfinite ? GS_NONFINITE : 0;
    call->clip.before = of->totals.norm;
    if (!event->tickets[1])
        call->clip.seen = call->flags & GS_BY_VALUE ? of->totals.peak : of->totals.norm;
    else if (!(call->flags & (GS_PARTIAL | GS_FAILED)) && gs_result(event->tickets[1]))
        multiply(of, of->totals.nonfinite ? 0 : factor_of_clip(call));
    if (!of->consumed && !(call->flags & GS_BY_VALUE))
        of->update.clip_threshold = call->clip.threshold;
}

void gs_updates_end_clip(gs_updates *self, const gs_loop_event *event)
{
    int slot = event->slot;
    self->open_clip.clip.after = slot == GS_NONE ? NAN : self->accounts[slot].totals.norm;
    gs_records_add(self->origins.records, &self->open_clip);
}

void gs_updates_given_gradient(gs_updates *self, const gs_probed *probed)
{
    account *of = &self->accounts[probed->slot];
    const gs_stats *stats = gs_result(probed->ticket);
    of->given_norm = hypot(of->given_norm, stats && gs_stats_finite(stats) ? stats->norm * probed->factor : NAN);
    of->was_given = true;
}

/* The optimizer's tensors are flat, and hold what other ranks count too. So only the factor is taken from them. */
static void multiply_as_given(account *of)
{
    double held = gs_snapshot_unshared_norm(&of->held);
    if (held > 0 && of->was_given && !isnan(of->given_norm))
        multiply(of, of->given_norm / held);
    else if (!of->was_given || of->given_norm != 0)
        lose_sight(of);
}

/* A library divides and clips in one multiplication, so "after the division" is the norm without the scale that
 * backward carried. */
void gs_updates_managed(gs_updates *self, const gs_loop_event *event)
{
    account *of = &self->accounts[event->slot];
    gs_call unscale = gs_call_of(GS_CALL_UNSCALE, event->call.site, GS_IN_SCALER);
    unscale.scaler = event->call.scaler;
    unscale.unscale.scale = unscale.scaler == GS_NONE ? 1 : gs_result_number(event->tickets[0]);
    unscale.unscale.norm = of->totals.norm;
    if (unscale.scaler != GS_NONE) {
        record(self, unscale, of);
        of->update.scaler = unscale.scaler;
    }
    if (isnan(of->update.scale))
        of->update.scale = unscale.unscale.scale;
    divide(of, of->update.scale, DIVIDED);

    gs_call clip = gs_call_of(GS_CALL_CLIP, event->call.site, 0);
    clip.clip.threshold = gs_result_number(event->tickets[1]);
    clip.clip.before = clip.clip.seen = of->totals.norm / unscale.unscale.scale;
    multiply_as_given(of);
    clip.clip.after = of->totals.norm;
    if (clip.clip.threshold > 0) {
        record(self, clip, of);
        of->update.clip_threshold = clip.clip.threshold;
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
