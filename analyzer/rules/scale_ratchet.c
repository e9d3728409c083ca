#include "analyzer/rules/causes.h"

#include <string.h>

enum {
    LEAST_BURSTS = 6,
    LEAST_NET_HALVINGS = 6,
    LEAST_NEW_LOWS = 4, /* so that one long burst amid a saw-tooth is no ratchet */
    WINDOW_BURSTS = 64,
    SETTLED_GAPS = 3,    /* between bursts; with one that comes at random, so long a lull is one in twenty */
    SETTLED_GROWTHS = 3, /* with no new low in between */
    SAW_TOOTH_HALVINGS = 4,
    SLOWING = 3,                   /* the time that the later half of the bursts took, over that of the earlier half */
    SHORTEST_USEFUL_INTERVAL = 50, /* for growth; each probe of a higher scale costs a step */

    /* A thousandfold. A fall so deep that ends at 1 or less counts however its skips were spread. A log that does not
     * place its skips shows no cause either, so there no lesser fall counts. */
    DEEP_HALVINGS = 10,

    /* Nor does an unplaced fall count while it ends above 2^10. Healthy runs come down to there from 2^32, or from the
     * heights that the scale reaches in a warm-up. */
    HIGHEST_UNPLACED_END = 10
};

/* Of all the halvings in a window, the share that was not won back. A healthy scale that follows slowly growing
 * gradients wins back nearly all; one bad batch per growth interval, at random, loses 0.4. */
static const double LEAST_SHARE_LOST = 0.25;

typedef struct {
    int64_t step, skips;
    double before, after; /* log2 of the scale */
    const origin *origin;
    bool unplaced;  /* all the skips between two progress lines of a log: one burst or more */
    bool searching; /* unplaced, and maybe part of the search for the scale */
    bool opening, uncounted;
} burst;

typedef struct {
    burst bursts[WINDOW_BURSTS];
    int count;
    finding *raised;
    bool is_provisional; /* it rests on the streak in progress */
} state;

typedef struct {
    int64_t first_step, last_step;
    int64_t held_until;  /* the last update since then, none of which had a lower scale */
    int64_t skips;       /* from `first_step` to just before `last_step` */
    int bursts, growths; /* the latter since then */
    double from, to, growth_interval;
    double latest; /* log2 of the scale, at `latest_step` */
    int64_t latest_step;
    bool unplaced, uncounted, is_slowing;
} evidence;

/* The earliest burst from which the scale has ratcheted down to now, or -1. */
static int start_of_ratchet(const state *own)
{
    double now = own->bursts[own->count - 1].after, halvings = 0;
    int start = -1;
    int least_net = LEAST_NET_HALVINGS;
    for (int first = own->count - 1; first >= 0 && !own->bursts[first].searching; first--) {
        if (own->bursts[first].unplaced && now > HIGHEST_UNPLACED_END)
            break;
        least_net = own->bursts[first].unplaced ? DEEP_HALVINGS : least_net;
        double net = own->bursts[first].before - now, lowest = own->bursts[first].before;
        halvings += own->bursts[first].before - own->bursts[first].after;
        if (own->count - first < LEAST_BURSTS || net < least_net || net < LEAST_SHARE_LOST * halvings)
            continue;
        int new_lows = 0;
        for (int i = first; i < own->count; i++) {
            new_lows += own->bursts[i].after < lowest;
            lowest = fmin(lowest, own->bursts[i].after);
        }
        if (new_lows >= LEAST_NEW_LOWS && (start < 0 || own->bursts[first].before > own->bursts[start].before))
            start = first;
    }
    return start;
}

/* The same by the depth of the fall alone. No scaler starts below 1, so an unplaced burst that ends far
 * below 1 shows such a fall, even if it came with the opening search or before the log begins. */
static int start_of_collapse(const state *own)
{
    double now = own->bursts[own->count - 1].after;
    bool is_far_below_one = own->bursts[own->count - 1].unplaced && now <= -DEEP_HALVINGS;
    int start = -1;
    for (int first = own->count - 1; first >= 0 && now <= 0; first--) {
        const burst *each = &own->bursts[first];
        bool is_deep = is_far_below_one || (!each->opening && each->before - now >= DEEP_HALVINGS);
        if (is_deep && (start < 0 || (each->before > own->bursts[start].before && !each->opening)))
            start = first;
    }
    return start;
}

/* Gives whether the finding is new. */
static bool raise_ratchet(context *now, state *own, int start)
{
    const burst *first = &own->bursts[start], *last = &own->bursts[own->count - 1];
    now->step = last->step;
    finding *found = raise_at(now, NULL);
    evidence *seen = found->evidence;
    if (found->process != now->process)
        return false;
    own->raised = found;
    bool is_new = seen->bursts == 0;
    if (is_new) {
        found->count = own->count - start;
        found->first_step = first->step;
    }
    if (!is_new && last->after >= seen->to)
        return false;
    *seen = (evidence){.first_step = first->step,
                       .last_step = last->step,
                       .bursts = own->count - start,
                       .from = first->before,
                       .to = last->after,
                       .latest = last->after,
                       .growth_interval = now->scaler->policy.policy.interval,
                       .uncounted = first->uncounted};
    int half = (seen->bursts - 1) / 2;
    seen->is_slowing = last->step - last[-half].step > SLOWING * (first[half].step - first->step);
    ballot blame = {0};
    for (const burst *each = first; each <= last; each++) {
        ballot_add(&blame, each->origin);
        seen->unplaced |= each->unplaced;
        seen->skips += each < last ? each->skips : 0;
    }
    found->cause_origin = ballot_winner(&blame);
    found->place.layer = found->cause_origin && !is_incurable(found->cause_origin) ? found->cause_origin->layer : NULL;
    return is_new;
}

static void judge(context *now, const tick *turn)
{
    int start = start_of_ratchet(now->state);
    if (start < 0)
        start = start_of_collapse(now->state);
    if (start >= 0)
        raise_ratchet(now, now->state, start);
    now->step = turn->step;
}

static burst *add_burst(state *own)
{
    if (own->count == WINDOW_BURSTS)
        memmove(own->bursts, own->bursts + 1, (size_t)--own->count * sizeof(burst));
    return &own->bursts[own->count++];
}

/* Judged skip by skip, since a log may end before it shows another update. */
static void on_unplaced_skip(context *now, const tick *turn)
{
    state *own = now->state;
    const scaler *scale = now->scaler;
    if (scale->streak.is_spiral || !(turn->scale_after >= 0))
        return;
    if (own->count == 0 || own->bursts[own->count - 1].step != scale->streak.first_step)
        *add_burst(own) = (burst){.step = scale->streak.first_step,
                                  .before = log2(fmax(scale->streak.first_scale, turn->scale_after)),
                                  .unplaced = true,
                                  .searching = !scale->steady,
                                  .opening = scale->opening,
                                  .uncounted = turn->certainty.placement == UNCOUNTED};
    own->bursts[own->count - 1].after = log2(turn->scale_after);
    judge(now, turn);
}

static void add_streak(state *own, const scaler *scale, double reached, const origin *born)
{
    double before = undoes_forcing(scale, scale->streak.first_scale) ? scale->forced.from : scale->streak.first_scale;
    *add_burst(own) = (burst){.step = scale->streak.first_step,
                              .skips = scale->streak.length,
                              .before = log2(before),
                              .after = log2(reached),
                              .origin = born};
}

/* The run may end in this streak, so a collapse is reported already. The next tick takes that back. */
static void on_placed_skip(context *now, const tick *turn)
{
    state *own = now->state;
    const scaler *scale = now->scaler;
    double reached = fmin(turn->scale, turn->scale_after);
    if (own->raised || scale->opening || scale->streak.is_spiral || !(reached > 0 && reached <= 1))
        return;
    add_streak(own, scale, reached, turn->origin);
    int start = start_of_collapse(own);
    own->is_provisional = start >= 0 && raise_ratchet(now, own, start);
    if (own->is_provisional)
        own->raised->tentative = true;
    own->count--;
    now->step = turn->step;
}

/* A scale that the script has raised by hand has not regrown. */
static void follow_aftermath(const context *now, finding *found, const tick *turn)
{
    evidence *seen = found->evidence;
    /* A saw-tooth at the new level shows that the gradients have grown for good, and the scale has only followed. */
    seen->growths += log2(turn->scale) > seen->latest && !undoes_forcing(now->scaler, turn->scale);
    bool has_only_followed = seen->growths >= SETTLED_GROWTHS && seen->to >= 0 &&
                             seen->latest < seen->to + SAW_TOOTH_HALVINGS && !turn->certainty.is_summary &&
                             !is_incurable(found->cause_origin);
    found->severity = has_only_followed ? SEVERITY_NOTE : found->rule->severity;
    if (!turn->skipped && log2(turn->scale) >= seen->to)
        seen->held_until = turn->step;
    if (turn->scale >= 0 && !undoes_forcing(now->scaler, turn->scale)) {
        seen->latest = log2(turn->scale);
        seen->latest_step = turn->step;
    }
}

/* A fall of a few bursts, from which the scale has not risen, is the beginning of the spiral that follows it. */
static bool was_the_onset(const evidence *seen)
{
    return seen->bursts < LEAST_BURSTS && !seen->unplaced && seen->growths == 0;
}

static void on_tick(context *now, const tick *turn)
{
    state *own = now->state;
    const scaler *scale = now->scaler;
    if (own->is_provisional) {
        withdraw_tentative(now);
        own->raised = NULL;
        own->is_provisional = false;
    }
    if (own->raised && scale->streak.is_spiral && was_the_onset(own->raised->evidence)) {
        own->raised->withdrawn = true;
        own->raised = NULL;
    }
    if (own->raised)
        follow_aftermath(now, own->raised, turn);
    if (turn->skipped)
        (scale->streak.is_unplaced ? on_unplaced_skip : on_placed_skip)(now, turn);
    if (turn->skipped || scale->streak.length == 0 || scale->opening ||
        (scale->streak.is_unplaced && !scale->streak.is_spiral))
        return;
    if (scale->streak.is_spiral || !(turn->scale > 0) || !(scale->streak.first_scale > 0)) {
        own->count = 0;
        return;
    }
    if (undoes_forcing(scale, scale->last.scale))
        return;
    add_streak(own, scale, turn->scale, scale->last.origin);
    judge(now, turn);
}

/* False if the scale has not recovered. */
static bool describe_recovery(const finding *found, description *out)
{
    const evidence *seen = found->evidence;
    if (!has_regrown(exp2(seen->from), exp2(seen->to), exp2(seen->latest)))
        return false;
    text_add(&out->headline, ", and then recovered");
    text *outlook = say(out, "Outlook", "The scale recovered: it was back at %s", spell_scale(exp2(seen->latest)).s);
    text_add(outlook, seen->uncounted ? "." : " at step %lld.", trainer_step_of(found, seen->latest_step));
    if (!borrow_fix(out, found))
        text_add(&out->fix,
                 "The run can go on. Check that its loss came through the dip unharmed. If the scale falls "
                 "again, %s.",
                 found->process->has_calls ? "tame the batches with the huge gradients"
                                           : "lower the learning rate, or find the cause with `gstrace run`");
    return true;
}

/* Where there are too few known bursts for a rate. */
static void describe_fall(const finding *found, description *out)
{
    const evidence *seen = found->evidence;
    text_add(&out->headline, "the scale fell");
    if (seen->from > seen->to)
        text_add(&out->headline, " from %s", spell_scale(exp2(seen->from)).s);
    text_add(&out->headline, " to %s", spell_scale(exp2(seen->to)).s);
    if (!seen->uncounted)
        text_add(&out->headline, ", from step %lld %s", trainer_step_of(found, seen->first_step),
                 found->process->has_calls ? "on" : "or soon after");
    say_cause(out, found);
    if (seen->unplaced)
        say(out, "Rate", "The log does not say which steps were skipped, so some may have come in a row.");
    if (describe_recovery(found, out))
        return;
    if (seen->to < 0)
        say(out, "Outlook", "Below a scale of 1, small gradients underflow.");
    if (!found->process->has_calls)
        advise_from_log(out, found, seen->uncounted ? -1 : seen->first_step - 1);
    else if (!borrow_fix(out, found))
        text_add(&out->fix,
                 "If the loss jumped too, the run is diverging: resume from before step %lld with a lower learning "
                 "rate. Else look for huge inputs or targets in the batches from there on.",
                 trainer_step_of(found, seen->first_step));
}

static void describe_ratchet(const finding *found, description *out)
{
    const evidence *seen = found->evidence;
    if (seen->unplaced || seen->bursts < LEAST_BURSTS) {
        describe_fall(found, out);
        return;
    }
    double steps = (double)(seen->last_step - seen->first_step), gap = steps / (seen->bursts - 1);
    text_add(&out->headline, "the scale fell from %s to %s in %s, from step %lld to %lld",
             spell_scale(exp2(seen->from)).s, spell_scale(exp2(seen->to)).s, spell_count(seen->bursts, "burst").s,
             trainer_step_of(found, seen->first_step), trainer_step_of(found, seen->last_step));
    say_cause(out, found);
    long long per_skip = llround(steps / (double)seen->skips);
    text *rate = per_skip > 1 ? say(out, "Rate", "One skip in about %s", spell_count(per_skip, "step").s)
                              : say(out, "Rate", "A skip at most steps");
    if (seen->growth_interval > 0)
        text_add(rate, ", against a growth interval of %s",
                 spell_count(llround(seen->growth_interval), "clean step").s);
    text_add(rate, ". Each one backs the scale off and restarts the count towards growing it.");
    if (describe_recovery(found, out))
        return;

    double per_halving = steps * seen->bursts / (seen->bursts - 1) / (seen->from - seen->to);
    double crossing = fmax((double)seen->first_step, (double)seen->last_step + seen->to * per_halving);
    bool is_curable = found->cause_origin && !is_incurable(found->cause_origin);
    if ((seen->to >= 0 || is_curable) && (double)(seen->held_until - seen->last_step) > SETTLED_GAPS * gap)
        say(out, "Outlook", "The fall then stopped: up to step %lld the scale went no lower.",
            trainer_step_of(found, seen->held_until));
    else if (seen->to > 0 && seen->is_slowing && is_curable)
        say(out, "Outlook",
            "The bursts come further and further apart, so the fall may stop at a scale that suits all batches.");
    else if (seen->to > 0)
        say(out, "Outlook", "At this rate the scale will pass 1 at about step %s.",
            spell_forecast_step(found, round(crossing)).s);
    else if (seen->from > 0)
        say(out, "Outlook", "The scale passed 1 at about step %s; small gradients may now underflow.",
            spell_forecast_step(found, round(crossing)).s);

    if (found->severity == SEVERITY_NOTE) {
        text_add(
            &out->fix,
            "Nothing, if the loss or its gradients were expected to grow then: the scale has found their new level.");
        return;
    }
    if (!borrow_fix(out, found))
        return;
    text_add(&out->fix, " Until then a minimum scale does help: the bad batches are skipped at any scale, and the "
                        "good ones keep their precision.");
    if (gap >= SHORTEST_USEFUL_INTERVAL)
        text_add(&out->fix, " So does a growth interval well under %s.", spell_number(round(gap)).s);
}

const rule scale_ratchet = {
    .id = "scale-ratchet",
    .severity = SEVERITY_WARNING,
    .group = GROUP_DYNAMICS,
    .summary = "Sporadic overflows pull the scale down faster than it regrows",
    .harm = "Updates go on, so the run looks well, while more and more of each gradient underflows. It counts as a "
            "ratchet after six bursts of skips and six halvings that were not won back, or a thousandfold fall to 1 or "
            "less.",
    .quiet_on = "A saw-tooth, where each overflow undoes the growth before it; the opening search for the scale.",
    .fix = "Tame the batches with the huge gradients: normalise or clamp their inputs and targets, or average the "
           "loss. A minimum scale keeps the other batches precise, at the price of skipping these.",
    .explained_by = (const char *const[]){DESTRUCTIVE_MISTAKES, NULL},
    .faults_the_skips = true,
    .scope = PER_SCALER,
    .state_size = sizeof(state),
    .evidence_size = sizeof(evidence),
    .on_tick = on_tick,
    .describe = describe_ratchet,
};
