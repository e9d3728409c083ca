#include "analyzer/rules/causes.h"

enum {
    WINDOW = 256, /* ticks; long enough for 20 skips at the share below, short enough to find a bad stretch */
    LEAST_SKIPS = 20,
    LEAST_BURSTS = 4,
    RATCHET_HALVINGS = 6
};

static const double LEAST_SHARE = 0.15;

enum { APPLIED, SKIPPED, FIRST_SKIPPED };

typedef struct {
    int64_t ticks;
    int skips, bursts;
    unsigned char window[WINDOW];
    float scales[WINDOW]; /* log2, from before the tick's streak; NaN for a log */
    ballot blame;
    int64_t all_skips, forced_skips; /* the latter only took back a raise by the script */
    gs_call forcing;
    double forced_to;
} state;

typedef struct {
    double worst_share;
    gs_call policy;
    bool is_fixed;
    gs_call forcing;
    double forced_to;
    int64_t forced_times; /* 0 unless that explains most skips */
} evidence;

static void push(state *own, unsigned char outcome, double scale)
{
    own->scales[own->ticks % WINDOW] = (float)log2(scale);
    unsigned char *slot = &own->window[own->ticks++ % WINDOW];
    own->skips += (outcome != APPLIED) - (*slot != APPLIED);
    own->bursts += (outcome == FIRST_SKIPPED) - (*slot == FIRST_SKIPPED);
    *slot = outcome;
}

/* A log's skips are spread evenly over their stretch, of which one window is enough. */
static void push_unplaced(state *own, int64_t skips, int64_t applied)
{
    int64_t stretch = skips + applied, kept = 0;
    for (int64_t i = 1; i <= stretch && i <= WINDOW; i++) {
        bool is_skip = skips * i / stretch > kept;
        kept += is_skip;
        push(own, is_skip ? FIRST_SKIPPED : APPLIED, NAN);
    }
}

/* A streak is counted when it ends, since until then it may become a spiral. */
static void on_tick(context *now, const tick *turn)
{
    state *own = now->state;
    const scaler *scale = now->scaler;
    if (turn->skipped && undoes_forcing(scale, turn->scale)) {
        own->forced_skips++;
        own->forcing = scale->forced.call;
        own->forced_to = scale->forced.to;
    }
    if (turn->skipped)
        return;
    bool is_summary = turn->certainty.is_summary;
    int64_t skips = scale->opening || scale->streak.is_spiral ? 0 : scale->streak.length;
    if (scale->streak.is_unplaced) {
        bool may_be_searching = !scale->steady && !(turn->scale >= scale->applied_scale);
        skips = may_be_searching || turn->span == 0 || turn->certainty.placement == UNCOUNTED ? 0 : skips;
        push_unplaced(own, skips, turn->span);
    } else {
        for (int64_t i = 0; i < skips; i++)
            push(own, i ? SKIPPED : FIRST_SKIPPED, is_summary ? NAN : scale->streak.first_scale);
        for (int64_t i = 0; i < turn->span && i < WINDOW; i++)
            push(own, APPLIED, is_summary ? NAN : turn->scale);
    }
    if (skips == 0)
        return;
    own->all_skips += skips;
    bool is_forced = 2 * own->forced_skips > own->all_skips;
    ballot_add(&own->blame, scale->last.origin);
    int64_t span = own->ticks < WINDOW ? own->ticks : WINDOW;
    double share = own->skips / (double)span;
    if (own->skips < LEAST_SKIPS || own->bursts < LEAST_BURSTS || share < LEAST_SHARE)
        return;
    /* Skips that mostly took the scale down for good, after ever larger gradients, are a ratchet and no more. */
    const origin *blamed = ballot_winner(&own->blame);
    double halvings = own->scales[(own->ticks - span) % WINDOW] - log2(turn->scale);
    if (!is_forced && !is_incurable(blamed) && halvings >= RATCHET_HALVINGS && 2 * halvings > own->skips)
        return;

    now->step = scale->last.step;
    finding *found = raise_at(now, NULL);
    now->step = turn->step;
    evidence *seen = found->evidence;
    if (found->process != now->process)
        return;
    found->count += (seen->worst_share > 0 ? skips : own->skips) - 1;
    if (seen->worst_share == 0)
        found->first_step = turn->step < span ? 0 : turn->step - span + 1;
    *seen = (evidence){.worst_share = fmax(seen->worst_share, share),
                       .policy = scale->policy,
                       .is_fixed = !is_summary && turn->scale == scale->last.scale,
                       .forcing = own->forcing,
                       .forced_to = own->forced_to,
                       .forced_times = is_forced ? scale->forced.times : 0};
    found->place.site = is_forced && !is_incurable(blamed) ? process_site(now->process, own->forcing.site) : NULL;
    found->cause_origin = is_incurable(blamed) ? blamed : NULL;
}

static void describe_forcing(const finding *found, description *out)
{
    const evidence *seen = found->evidence;
    const char *how = seen->forcing.kind == GS_CALL_SCALER_LOAD ? "by loading the scaler's state"
                      : is_in_c(found)                          ? "by setting it"
                                                                : "with update(new_scale=...)";
    word line = spell_line(found, seen->forcing.site);
    say(out, "Scaler", "The script forces the scale back up %s (%s): %s, last to %s. Most skips only take that back.",
        how, line.s, spell_count(seen->forced_times, "time").s, spell_scale(seen->forced_to).s);
    text_add(&out->fix, "Remove the call at %s, and leave the scale to the scaler: it grows by itself when it can.",
             line.s);
}

static void describe_skips(const finding *found, description *out)
{
    const evidence *seen = found->evidence;
    text_add(&out->headline, "%s skipped from step %lld to %lld, up to %.0f%% of a stretch",
             spell_count(found->count, "update").s, trainer_step_of(found, found->first_step),
             trainer_step_of(found, found->last_step), 100 * seen->worst_share);
    say_cause(out, found);
    if (!found->process->has_calls)
        text_add(&out->fix, "Lengthen the scaler's growth interval, which some trainers call the scale window.");
    if (borrow_fix(out, found))
        return;
    if (seen->forced_times > 0) {
        describe_forcing(found, out);
    } else if (seen->is_fixed) {
        say(out, "Scaler", "The scale is fixed or at its floor, so the same kind of batch overflows again and again.");
        text_add(&out->fix, "Lower the scale or its floor, or let the scale be dynamic.");
    } else if (seen->policy.policy.interval > 0) {
        say(out, "Scaler", "It grows by %s after every %s (%s), and so keeps running back into the overflow.",
            spell_number(seen->policy.policy.growth).s,
            spell_count(llround(seen->policy.policy.interval), "clean step").s, spell_line(found, seen->policy.site).s);
    }
}

const rule excess_skips = {
    .id = "excess-skips",
    .severity = SEVERITY_WARNING,
    .group = GROUP_DYNAMICS,
    .summary = "Backing off works, but many updates are lost",
    .harm = "A skipped update wastes its batch, and the batches that overflow are never learnt from. It takes 20 skips "
            "that make up 15% of a stretch of up to 256 updates, outside any spiral.",
    .quiet_on = "The opening search for the scale; the usual one skip per growth interval.",
    .fix = "Lengthen the growth interval (PyTorch's default is 2000), and keep the growth factor at 2.",
    .explained_by = (const char *const[]){DESTRUCTIVE_MISTAKES, "scaler-reset", NULL},
    .faults_the_skips = true,
    .scope = PER_SCALER,
    .state_size = sizeof(state),
    .evidence_size = sizeof(evidence),
    .on_tick = on_tick,
    .describe = describe_skips,
};
