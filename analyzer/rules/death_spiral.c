#include "analyzer/engine/analysis.h"
#include "analyzer/rules/causes.h"

/* From Megatron's 2^32, a healthy search for the scale can take twenty skips. */
enum { OPENING_SKIPS_TO_ALERT = 30 };

/* Megatron's and DeepSpeed's hysteresis leaves the scale as it is for so many skips, with no floor in sight. */
enum { HYSTERESIS_SKIPS = 2 };

/* Where the scale did not fall, a run has recovered once it has applied this many updates since. */
enum { RECOVERED_UPDATES = 20 };

static const char lower_the_floor[] = "Lower the floor, or let the scale be dynamic.";

static const char leave_it_to_the_scaler[] = "Remove the script's own check of the gradients, and let the scaler step "
                                             "and update after every batch: it skips a bad one by itself.";

typedef struct {
    ballot blame;              /* for the streak in progress */
    const origin *first_fault; /* in it, that no scale cures */
    finding *open;
    finding *ended; /* the last streak that an update followed */
    int64_t last_applied;
} state;

typedef struct {
    int64_t spirals, first_step, length, last_applied;
    double first_scale, lowest_scale;
    double latest_scale; /* since it was over */
    int64_t applied_since;
    const origin *first_fault;
    int stuck_site; /* where the optimizer is stepped that skipped last, if another went on; or 0 */
    bool opening, at_floor, has_floor, over, has_no_scale, recovered, is_hidden, is_shared;
    certainty certainty;
} evidence;

static void end_streak(state *own)
{
    if (own->open && own->open->tentative)
        own->open->withdrawn = true;
    else if (own->open)
        ((evidence *)own->open->evidence)->over = true;
    finding *ended = own->open && !own->open->withdrawn ? own->open : own->ended;
    *own = (state){.last_applied = own->last_applied, .ended = ended};
}

/* A spiral from which the run has recovered is only a warning. */
static void follow_aftermath(const context *now, finding *found, const tick *turn)
{
    evidence *seen = found->evidence;
    if (!seen->over || found->process != now->process)
        return;
    seen->applied_since += turn->span;
    seen->latest_scale = isnan(turn->scale) ? seen->latest_scale : turn->scale;
    bool fell = !seen->has_no_scale && seen->lowest_scale != seen->first_scale;
    seen->recovered = fell ? has_regrown(seen->first_scale, seen->lowest_scale, seen->latest_scale)
                           : seen->applied_since >= RECOVERED_UPDATES;
    found->severity = seen->recovered ? SEVERITY_WARNING : found->rule->severity;
}

static finding *begin_spiral(context *now, const state *own)
{
    const scaler *scale = now->scaler;
    finding *found = raise_at(now, NULL);
    evidence *seen = found->evidence;
    if (found->process != now->process)
        return found;
    found->severity = found->rule->severity;
    found->count += scale->streak.length - 1;
    if (seen->spirals == 0) {
        found->first_step = scale->streak.first_step;
        found->runaway = runaway_in(now->loop);
    }
    *seen = (evidence){.spirals = seen->spirals + 1,
                       .first_step = scale->streak.first_step,
                       .last_applied = seen->spirals ? seen->last_applied : own->last_applied,
                       .first_scale = seen->spirals ? seen->first_scale : scale->streak.first_scale,
                       .lowest_scale = seen->spirals ? seen->lowest_scale : INFINITY,
                       .opening = seen->spirals ? seen->opening : scale->opening};
    return found;
}

static void on_tick(context *now, const tick *turn)
{
    state *own = now->state;
    const scaler *scale = now->scaler;
    if (!turn->skipped) {
        if (scale->streak.length > 0)
            end_streak(own);
        if (own->ended)
            follow_aftermath(now, own->ended, turn);
        own->last_applied = turn->span > 0 && turn->certainty.placement != UNCOUNTED ? now->step : own->last_applied;
        return;
    }
    ballot_add(&own->blame, turn->origin);
    if (!own->first_fault && is_incurable(turn->origin))
        own->first_fault = turn->origin;
    if (!scale->streak.is_spiral)
        return;
    finding *found = own->open = own->open ? raise_at(now, NULL) : begin_spiral(now, own);
    evidence *seen = found->evidence;
    if (found->process != now->process)
        return;
    found->tentative =
        seen->spirals == 1 && scaler_is_searching(scale) && scale->streak.length < OPENING_SKIPS_TO_ALERT;
    if (seen->spirals == 1) {
        found->cause_origin = ballot_winner(&own->blame);
        seen->first_fault = own->first_fault;
    }
    seen->length = scale->streak.length;
    seen->lowest_scale = fmin(seen->lowest_scale, fmin(turn->scale, turn->scale_after));
    seen->certainty = turn->certainty;
    seen->has_no_scale = !now->loop->seen_fp16 && !scale->ever_scaled && turn->certainty.ending != GAVE_UP_AT_THE_FLOOR;
    seen->is_hidden = scale->streak.is_hidden && scale->policy.policy.backoff < 1;
    seen->is_shared = __builtin_popcount(scale->optimizers) > 1;
    const gradients *stuck = turn->is_partial ? loop_optimizer(now->loop, turn->optimizer) : NULL;
    seen->stuck_site = stuck ? stuck->last_step.site : 0;
    seen->has_floor = scale->policy.policy.floor > 0;
    seen->at_floor = scale->streak.unchanged > HYSTERESIS_SKIPS && turn->scale > 0;
}

static void say_headline(const finding *found, description *out)
{
    const evidence *seen = found->evidence;
    word skips = spell_number((double)seen->length);
    if (seen->certainty.ending == GAVE_UP_AT_THE_FLOOR)
        text_add(&out->headline, "the scaler overflowed at its minimum scale and stopped the run");
    else if (seen->certainty.ending == STOPPED_BEING_FINITE)
        text_add(&out->headline, "the loss or the gradient norm stopped being finite, and never recovered");
    else if (seen->certainty.placement != PLACED)
        text_add(&out->headline, "%s updates were skipped, and the log shows none applied between them", skips.s);
    else if (seen->stuck_site)
        text_add(&out->headline, "%s skips in a row from step %lld; the optimizer at %s skips, while another goes on",
                 skips.s, trainer_step_of(found, seen->first_step), spell_line(found, seen->stuck_site).s);
    else if (seen->over)
        text_add(&out->headline, "%s updates in a row were skipped from step %lld", skips.s,
                 trainer_step_of(found, seen->first_step));
    else if (seen->opening && seen->spirals == 1)
        text_add(&out->headline, "no update was %s (%s skipped in a row)",
                 seen->certainty.is_summary ? "applied" : "ever applied", skips.s);
    else
        text_add(&out->headline, "no update applied since step %lld (%s skipped in a row)",
                 trainer_step_of(found, seen->first_step - 1), skips.s);
    if (seen->is_shared && !seen->stuck_site)
        text_add(&out->headline, ", counting a skip by any of the scaler's optimizers");
    if (seen->spirals > 1)
        text_add(&out->headline, "; %lld such streaks", (long long)seen->spirals);
    if (seen->recovered)
        text_add(&out->headline, "; the run then recovered");
}

static void say_recovery(const evidence *seen, description *out)
{
    text *outlook = say(out, "Outlook", "The run recovered: updates went on");
    if (!seen->has_no_scale && seen->latest_scale > seen->lowest_scale)
        text_add(outlook, ", and the scale grew back to %s", spell_scale(seen->latest_scale).s);
    text_add(outlook, ".");
}

/* Only a log that shows no scale at all, not even 1, may be of a run in fp16. */
static void describe_unscaled_log(const evidence *seen, description *out)
{
    text_add(&out->fix,
             "A log does not show where the inf or NaN is born. Most often the run is diverging, and a lower learning "
             "rate or a longer warm-up helps; else look for bad samples%s. To get the layer and the line, repeat the "
             "run under `gstrace run`.",
             isfinite(seen->lowest_scale) ? "" : ", and if the run is in fp16, for activations beyond its range");
}

static const char *why_backing_off_fails(const finding *found)
{
    static const char *const by_phase[] = {
        [PHASE_INPUT] = "The inf or NaN comes in with the data. Halving the scale cannot cure that, and a minimum "
                        "scale will not either: it would only keep the scale usable for the next good batch.",
        [PHASE_FORWARD] = "The loss scale acts only on backward. Halving it cannot cure the forward pass, and a "
                          "minimum scale will not either.",
        [PHASE_STATE] = "The model itself holds inf or NaN, so every batch fails. No scale cures that, and a minimum "
                        "scale will not help.",
        [PHASE_BACKWARD] =
            "That gradient is not finite at any usable scale. Halving the scale cannot cure it, and a minimum "
            "scale will not either."};
    if (found->cause && found->cause->origin)
        return by_phase[found->cause->origin->phase];
    if (found->cause)
        return "The mistake in the loop puts inf into the gradients whatever the scale is, so a minimum scale will "
               "not help.";
    if (((const evidence *)found->evidence)->is_hidden)
        return "The script drops these batches before the scaler has seen their gradients, so it never backs off.";
    if (((const evidence *)found->evidence)->at_floor)
        return "The scale is fixed or at its floor, so it cannot back off. A lower one may cure the overflows; a "
               "minimum scale is what prevents that.";
    return "Overflows that outlast ten halvings are not the scale's doing, so a minimum scale is unlikely to help.";
}

static void describe_from_log(const finding *found, description *out)
{
    const evidence *seen = found->evidence;
    if (!seen->has_no_scale && seen->lowest_scale < seen->first_scale)
        say(out, "Scale", "From %s down to %s.", spell_scale(seen->first_scale).s, spell_scale(seen->lowest_scale).s);
    else if (!seen->has_no_scale && isfinite(seen->lowest_scale))
        say(out, "Scale", "At %s.", spell_scale(seen->lowest_scale).s);
    if (seen->recovered) {
        say_recovery(seen, out);
        text_add(&out->fix, "The run can go on. Check that its loss came through unharmed. If this happens again, find "
                            "where the inf or NaN is born with `gstrace run`.");
        return;
    }
    if (seen->has_no_scale) {
        describe_unscaled_log(seen, out);
        return;
    }
    if (seen->at_floor && seen->lowest_scale > 1 && seen->certainty.ending != STOPPED_BEING_FINITE) {
        say(out, "Why", "%s", why_backing_off_fails(found));
        text_add(&out->fix, "%s", lower_the_floor);
        return;
    }
    say(out, "Why",
        "When backing off does not end the overflows, the inf or NaN is in the forward pass, the data or "
        "the weights. Another minimum scale is unlikely to help.");
    bool knows_onset = !seen->opening && seen->certainty.ending != STOPPED_BEING_FINITE && seen->last_applied > 0;
    advise_from_log(out, found, knows_onset ? seen->last_applied : -1);
}

static void say_scale(const finding *found, description *out)
{
    const evidence *seen = found->evidence;
    text *scale = say(out, "Scale", "From %s at step %lld, the onset, ", spell_scale(seen->first_scale).s,
                      trainer_step_of(found, found->first_step));
    text_add(scale, seen->lowest_scale < seen->first_scale ? "down to %s at the last skip." : "it stayed at %s.",
             spell_scale(seen->lowest_scale).s);
    if (seen->over && !seen->recovered)
        text_add(scale, " Updates then went on.");
    say(out, "Why", "%s", why_backing_off_fails(found));
    if (!seen->at_floor && !seen->has_floor && !is_in_c(found))
        say(out, "Danger",
            "From a scale of 2.9e-39 down, 1/scale is inf in fp32, and a good batch passes PyTorch's "
            "test and then destroys the weights.%s",
            seen->lowest_scale <= FATAL_SCALE ? " This run got there." : "");
}

/* The cause is what most skips came from. They may have begun with another fault, which brought that one about. */
static void say_first_fault(const finding *found, description *out)
{
    const origin *born = ((const evidence *)found->evidence)->first_fault;
    const finding *first = findings_of_origin(&out->analysis->findings, born, found);
    if (!first || !first->shown || first->cause || finding_follows_from(found->cause, first))
        return;
    text *row = say(out, "Before", "These skips began with %s in ", first->rule->id);
    add_birthplace(row, first->origin);
    text_add(row, ". Fix that first: the rest may follow from it.");
}

static void advise_without_cause(const finding *found, description *out)
{
    const evidence *seen = found->evidence;
    if (seen->is_hidden)
        text_add(&out->fix, "%s", leave_it_to_the_scaler);
    else if (found->runaway.happened)
        advise_on_runaway(out, found);
    else if (seen->at_floor && !seen->has_no_scale)
        text_add(&out->fix, "%s", lower_the_floor);
    else if (found->cause_origin && found->cause_origin->layer && !is_incurable(found->cause_origin))
        text_add(&out->fix,
                 "Find what made the gradients so large: a learning rate that is too high, or huge inputs or targets.");
    else
        text_add(&out->fix, "%s", found->rule->fix);
}

static void advise_on_resuming(const finding *found, description *out)
{
    const evidence *seen = found->evidence;
    if (advise_resuming_before_runaway(out, found))
        return;
    int64_t good = seen->last_applied;
    if (found->cause && found->cause->first_step <= good)
        good = found->cause->first_step - 1;
    else if (found->cause && found->cause->origin && found->cause->origin->phase == PHASE_STATE &&
             !found->cause->cause_origin)
        good--; /* the update before the first skip left the state spoilt */
    if (good > 0)
        text_add(&out->fix, " Resume from step %lld, the last %s, or from before.", trainer_step_of(found, good),
                 good == seen->last_applied ? "good one" : "before the cause");
}

static void describe_spiral(const finding *found, description *out)
{
    const evidence *seen = found->evidence;
    say_headline(found, out);
    if (!found->process->has_calls) {
        describe_from_log(found, out);
        return;
    }
    say_cause(out, found);
    say_first_fault(found, out);
    if (seen->has_no_scale)
        say(out, "Why", "The gradients of these updates held inf or NaN.");
    else
        say_scale(found, out);
    if (seen->recovered)
        say_recovery(seen, out);

    if (!borrow_fix(out, found))
        advise_without_cause(found, out);
    if (!seen->opening && !seen->recovered)
        advise_on_resuming(found, out);
}

const rule death_spiral = {
    .id = "death-spiral",
    .severity = SEVERITY_ERROR,
    .group = GROUP_DYNAMICS,
    .summary = "Inf or NaN has brought the updates to a stop",
    .harm = "The run goes on using its hardware while the weights stand still, and nothing raises. It counts as a "
            "spiral after ten skips in a row that take the scale below 1, or that come at a floor or a fixed scale. "
            "If the run then recovers, it is a warning.",
    .quiet_on = "The opening search for the scale, when an update follows it; a scale that is low but stable.",
    .fix = "Find where the inf or NaN is born, by tracing the run at the default level, and fix that.",
    .explained_by = (const char *const[]){DESTRUCTIVE_MISTAKES, NULL},
    .scope = PER_SCALER,
    .state_size = sizeof(state),
    .evidence_size = sizeof(evidence),
    .on_tick = on_tick,
    .describe = describe_spiral,
};
