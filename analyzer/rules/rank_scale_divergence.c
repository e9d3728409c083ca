#include "analyzer/engine/rule.h"

/* Ranks that average no gradients may each have a scale of their own. An exchange of gradients that are all NaN
 * cannot be seen, so one that was seen this recently counts. */
enum { ROUNDS_REMEMBERED = 4 };

typedef struct {
    int rounds_left;
} state;

typedef struct {
    int ranks[2];
    int64_t steps[2];
    double scales[2];
    bool skipped[2];
} evidence;

static bool shares_gradients(const record *update)
{
    for (size_t i = 0; i < update->call_count; i++) {
        if (update->calls[i].flags & GS_SYNCED)
            return true;
    }
    return update->shard;
}

static void on_round(context *now, const round_of_records *ranks)
{
    state *own = now->state;
    const record *lowest = ranks->records[0];
    own->rounds_left = shares_gradients(lowest) ? ROUNDS_REMEMBERED : own->rounds_left - (own->rounds_left > 0);
    for (size_t i = 1; own->rounds_left > 0 && i < ranks->count; i++) {
        const record *other = ranks->records[i];
        if (other->optimizer != lowest->optimizer ||
            (other->skipped == lowest->skipped && !(fabs(other->scale - lowest->scale) > 0)))
            continue;
        finding *found = raise_at(now, NULL);
        if (found->ranks.count == 1)
            *(evidence *)found->evidence = (evidence){{lowest->process->rank, other->process->rank},
                                                      {lowest->step, other->step},
                                                      {lowest->scale, other->scale},
                                                      {lowest->skipped, other->skipped}};
        finding_add_rank(found, other->process->rank);
    }
}

static void describe_divergence(const finding *found, description *out)
{
    const evidence *seen = found->evidence;
    for (int i = 0; i < 2; i++)
        say_literally(out, i ? "" : "First", "rank %d, its step %lld: scale %s, %s", seen->ranks[i],
                      trainer_step_of(found, seen->steps[i]), spell_scale(seen->scales[i]).s,
                      seen->skipped[i] ? "skipped" : "applied");
    if (seen->steps[0] != seen->steps[1]) {
        say(out, "Why",
            "The ranks have made different numbers of steps, as under join(), so their scalers grew at "
            "different times. Gradients with different scales were then averaged.");
        text_add(&out->fix,
                 "Give every rank the same number of steps, or broadcast the scaler's state after each join.");
    } else if (seen->skipped[0] != seen->skipped[1]) {
        say(out, "Why",
            "Each rank tested its own gradients for inf before they were exchanged, so their weights now differ.");
    } else {
        text_add(&out->fix, "Build, restore and update the scaler in the same way on every rank.");
    }
}

const rule rank_scale_divergence = {
    .id = "rank-scale-divergence",
    .severity = SEVERITY_ERROR,
    .group = GROUP_DYNAMICS,
    .summary = "Ranks that share gradients hold different scales, or disagree on a skip",
    .harm = "Gradients with different scales are averaged, or one rank applies what another skips, and the replicas "
            "drift apart without a word.",
    .quiet_on = "Ranks that exchange no gradients; ranks whose step numbers differ while their scales agree.",
    .fix = "Exchange the gradients before the unscale, so that all ranks test the same values. Under FSDP, use "
           "ShardedGradScaler.",
    .explained_by = (const char *const[]){"unscale-without-scale", "double-scale", NULL},
    .redundant_if_explained = true,
    .state_size = sizeof(state),
    .evidence_size = sizeof(evidence),
    .on_round = on_round,
    .describe = describe_divergence,
};
