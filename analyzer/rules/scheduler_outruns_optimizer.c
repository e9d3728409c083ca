#include "analyzer/engine/rule.h"

#include <string.h>

/* A schedule that is sized in its own ticks may also end on a few updates at a rate of 0. */
enum { IDLE_UPDATES = 8 };
static const double IDLE_SHARE = 0.02;

/* Shares of the peak rate. A cosine that has run out climbs back smoothly, where a planned restart jumps. */
static const double NO_RATE = 1e-6, TROUGH = 0.01, RISEN = 0.1, JUMP = 0.25;

typedef struct {
    gs_call first, last; /* ticks of one scheduler since the last step */
    int ticks;
    int64_t updates, hurried, all_ticks;
    gs_call hurried_first, hurried_last;
    double peak, rate;
    int64_t end_step, idle;
    bool is_in_trough, has_risen, restarts;
} state;

typedef struct {
    double ticks_per_update;
    int other_site;
    int64_t idle, end_step;
    bool follows_microbatches;
} evidence;

static finding *raise_schedule(context *now, const state *own)
{
    if (own->updates == 0 || 2 * own->hurried <= own->updates)
        return NULL;
    finding *found = raise_on(now, &own->hurried_last);
    double ticks = (double)own->all_ticks / (double)own->updates;
    *(evidence *)found->evidence =
        (evidence){ticks, own->hurried_first.site, own->idle, own->end_step, round(ticks) == now->record->microbatches};
    return found;
}

static void see_tick(context *now, state *own, const gs_call *tick_call)
{
    if (tick_call->flags & GS_FAILED) {
        finding *found = raise_schedule(now, own);
        if (found)
            attach_error(now, found, tick_call);
    } else if (own->ticks == 0) {
        own->first = own->last = *tick_call;
        own->ticks = 1;
    } else if (tick_call->detail == own->first.detail) {
        own->last = *tick_call;
        own->ticks++;
    }
}

static bool is_cyclic(context *now, const gs_call *tick_call)
{
    const char *name = process_text(now->process, tick_call->detail);
    return !name || strcasestr(name, "cyclic") || strcasestr(name, "restart");
}

static void see_rate(context *now, state *own, double rate)
{
    bool was_in_trough = own->is_in_trough;
    own->restarts |= was_in_trough && rate - own->rate > JUMP * own->peak;
    own->peak = fmax(own->peak, rate);
    own->is_in_trough |= own->peak > 0 && rate < TROUGH * own->peak;
    own->has_risen |= was_in_trough && rate > own->rate;
    if (own->is_in_trough && !own->has_risen && (!was_in_trough || (own->idle == 0 && rate < own->rate)))
        own->end_step = now->step;
    own->rate = rate;
    own->idle = own->peak > 0 && rate <= NO_RATE * own->peak ? own->idle + 1 : 0;
    if (own->idle >= IDLE_UPDATES && (double)own->idle >= IDLE_SHARE * (double)own->updates) {
        finding *found = raise_schedule(now, own);
        if (found)
            rest_on(found, NULL);
    } else if (own->is_in_trough && rate > RISEN * own->peak && !own->restarts && !is_cyclic(now, &own->hurried_last)) {
        finding *found = raise_schedule(now, own);
        if (found)
            rest_on(found, "That the schedule is not meant to go in cycles.");
    }
}

static void on_call(context *now, const gs_call *call)
{
    state *own = now->state;
    if (call->kind == GS_CALL_SCHEDULER) {
        see_tick(now, own, call);
        return;
    }
    own->updates += own->ticks > 0;
    own->all_ticks += own->ticks;
    if (own->ticks > 1) {
        own->hurried++;
        own->hurried_first = own->first;
        own->hurried_last = own->last;
    }
    own->ticks = 0;
    if (own->hurried > 1 && !(call->flags & GS_FAILED) && !isnan(now->record->learning_rate))
        see_rate(now, own, now->record->learning_rate);
}

static void describe_schedule(const finding *found, description *out)
{
    const evidence *seen = found->evidence;
    word ticks = spell_number(round(seen->ticks_per_update)), line = spell_line(found, found->culprit.site);
    text *damage = say(out, "Damage", "It ticks %s times an update.", ticks.s);
    if (!found->error) {
        text_add(&out->headline, "run out at step %lld", trainer_step_of(found, seen->end_step));
        if (seen->idle > 0)
            text_add(damage, " The rate has been all but 0 for %s, which learn nothing.",
                     spell_count(seen->idle, "update").s);
        else
            text_add(damage, " Past its end the rate rises again.");
    }
    if (seen->other_site != found->culprit.site)
        text_add(&out->fix, "It is stepped at %s and at %s. Remove one of the two, if it is yours.",
                 spell_line(found, seen->other_site).s, line.s);
    else if (seen->follows_microbatches && !found->is_trainers_call)
        text_add(&out->fix, "Run %s only when the optimizer steps, and not for every microbatch.", line.s);
    else
        text_add(&out->fix, "Make the schedule and its warm-up %s times as long, or tick it once per update.", ticks.s);
}

const rule scheduler_outruns_optimizer = {
    .id = "scheduler-outruns-optimizer",
    .severity = SEVERITY_WARNING,
    .group = GROUP_ORDER,
    .summary = "The learning-rate schedule ticks more often than the optimizer steps, and has run out",
    .harm = "The warm-up and the decay are over in a fraction of the run. The rest trains at a rate of 0, or at one "
            "that climbs back.",
    .quiet_on = "A schedule that is sized for its ticks, as in microbatches or for Accelerate's processes; chained "
                "schedulers; ticks that are replayed on a resume; restarts.",
    .fix = "Tick the schedule once per update.",
    .scope = PER_OPTIMIZER,
    .state_size = sizeof(state),
    .evidence_size = sizeof(evidence),
    .updates_in_order = 2,
    .calls = CALL(SCHEDULER) | CALL(STEP),
    .on_call = on_call,
    .describe = describe_schedule,
};
