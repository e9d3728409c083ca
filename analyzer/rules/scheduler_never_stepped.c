#include "analyzer/engine/rule.h"

/* A warm-up that is ticked once an epoch also begins at 0, so the finding is taken back once an update has a rate. */
enum { LEAST_UPDATES = 16 };

typedef struct {
    bool is_at_zero, was_stepped, has_begun;
    int64_t updates, first_step;
    finding *raised;
} state;

typedef struct {
    bool was_stepped_late; /* after the last update */
} evidence;

static void on_call(context *now, const gs_call *call)
{
    state *own = now->state;
    if (call->kind == GS_CALL_NO_RATE) {
        own->is_at_zero = true;
        return;
    }
    if (call->kind == GS_CALL_SCHEDULER) {
        if (own->raised)
            ((evidence *)own->raised->evidence)->was_stepped_late = true;
        own->was_stepped = true;
        return;
    }
    if (call->flags & (GS_SKIPPED | GS_FAILED))
        return;
    own->has_begun |= own->was_stepped || !own->is_at_zero;
    own->is_at_zero = false;
    if (own->has_begun) {
        if (own->raised)
            own->raised->withdrawn = true;
        return;
    }
    own->first_step = own->updates++ == 0 ? now->step : own->first_step;
    if (own->updates < LEAST_UPDATES)
        return;
    finding *found = own->raised = raise_on(now, call);
    found->first_step = own->first_step;
    found->count = own->updates;
    found->tentative = true;
    rest_on(found, "That this is not just the first epoch of a warm-up that is counted in epochs.");
}

static void describe_rate(const finding *found, description *out)
{
    say(out, "Damage", "Every parameter group had a learning rate of 0 for %s, which learnt nothing.",
        spell_count(found->count, "update").s);
    if (((const evidence *)found->evidence)->was_stepped_late)
        text_add(&out->fix,
                 "It was stepped only after the last update. Step it after each one, and not once an epoch.");
}

const rule scheduler_never_stepped = {
    .id = "scheduler-never-stepped",
    .severity = SEVERITY_WARNING,
    .group = GROUP_ORDER,
    .summary = "A warm-up set the learning rate to 0, and its scheduler was never stepped",
    .harm = "Every update counts as applied, and none moves a weight.",
    .quiet_on = "A rate that rises later; a rate of 0 that no scheduler has set; one group at 0 among others.",
    .fix = "Call scheduler.step() after each update.",
    .scope = PER_OPTIMIZER,
    .state_size = sizeof(state),
    .evidence_size = sizeof(evidence),
    .updates_in_order = 1,
    .calls = CALL(NO_RATE) | CALL(SCHEDULER) | CALL(STEP),
    .on_call = on_call,
    .describe = describe_rate,
};
