/* Books what happens to gradients between backward and the step: edits by hand, the division by the scale, and clips.
 */
#include "tracer/runtime/replay/account.h"
#include "tracer/runtime/replay/updates.h"
#include "tracer/runtime/results.h"

#include <math.h>

static const double DIVISION_TOLERANCE = 1.01; /* of a division by hand, for gradients rounded to 16 bits */

static const double MOST_RANKS = 64; /* or microbatches, by which a script may divide together with the scale */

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

static void see_ratio(gs_updates *self, account *of, double ratio)
{
    gs_factor_role before = of->hand.role;
    if (may_be_scaled_by_hand(of))
        gs_hand_scale_see_ratio(&of->hand, ratio);
    follow_hand_scale(self, of, before);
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
        gs_call clearing = gs_call_of(GS_CALL_ZERO, call.site, flags);
        gs_updates_zero(self, &(gs_loop_event){clearing, event->slot, .collective = -1, .elapsed_ms = -1});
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
