#include "analyzer/engine/analysis.h"

/* An all-reduce leaves the same bits on every rank. Only the order of a norm's sum may differ. */
static const double SAME_NORM = 1e-4;

enum { UPDATES_TO_ALERT = 100 }; /* local SGD may not have come to its first averaging before */

typedef struct {
    int64_t differing, first_step;
} state;

typedef struct {
    int ranks[2];
    double norms[2];
    bool is_scaled;
} evidence;

static const gradients *optimizer_of(const context *now, const record *update)
{
    return loop_optimizer(&now->analysis->observers.items[update->process->index]->loop, update->optimizer);
}

/* The last backward pass; or NULL if the script has averaged the gradients after it. */
static const gs_call *last_pass_of(const record *update)
{
    const gs_call *found = NULL;
    for (const gs_call *each = update->calls; each < update->calls + update->call_count; each++) {
        if (each->kind == GS_CALL_BACKWARD || (each->kind == GS_CALL_EDIT && (each->flags & GS_SYNCED)))
            found = each->kind == GS_CALL_BACKWARD ? each : NULL;
    }
    return found;
}

static const record *differing_replica(const context *now, const round_of_records *ranks, int replicas)
{
    const record *lowest = ranks->records[0];
    for (size_t i = 1; i < ranks->count; i++) {
        const record *other = ranks->records[i];
        if (other->step == lowest->step && other->optimizer == lowest->optimizer &&
            fabs(other->norm_pre_unscale - lowest->norm_pre_unscale) > SAME_NORM * lowest->norm_pre_unscale &&
            optimizer_of(now, other) && optimizer_of(now, other)->replicas == replicas)
            return other;
    }
    return NULL;
}

static void on_round(context *now, const round_of_records *ranks)
{
    state *own = now->state;
    const record *lowest = ranks->records[0];
    const gradients *of = optimizer_of(now, lowest);
    if (!of || !of->replicas || lowest->skipped || lowest->shard)
        return;
    if (of->is_exchanged) {
        withdraw_tentative(now);
        return;
    }
    const record *other = differing_replica(now, ranks, of->replicas);
    const gs_call *backward = other ? last_pass_of(lowest) : NULL;
    if (!backward)
        return;
    if (++own->differing == 1) {
        own->first_step = now->step;
        return;
    }
    if (own->differing == 2)
        raise_on_step(now, backward, own->first_step);
    finding *found = raise_on(now, backward);
    found->tentative = found->count < UPDATES_TO_ALERT;
    found->optimizer = lowest->optimizer;
    finding_add_rank(found, other->process->rank);
    *(evidence *)found->evidence = (evidence){{lowest->process->rank, other->process->rank},
                                              {lowest->norm_pre_unscale, other->norm_pre_unscale},
                                              lowest->scale > 1};
}

static void describe_replicas(const finding *found, description *out)
{
    const evidence *seen = found->evidence;
    say(out, "Damage",
        "At step %lld the gradient norm%s was %.5g on rank %d and %.5g on rank %d. Each rank trains a model of its "
        "own, on its own share of the data.",
        trainer_step_of(found, found->last_step), seen->is_scaled ? ", with the loss scale in it," : "", seen->norms[0],
        seen->ranks[0], seen->norms[1], seen->ranks[1]);
}

const rule step_with_unsynced_grads = {
    .id = "step-with-unsynced-grads",
    .severity = SEVERITY_ERROR,
    .group = GROUP_ORDER,
    .summary = "DDP replicas stepped on different gradients",
    .harm = "The replicas drift apart without a word, and the checkpoint holds what one rank has learnt.",
    .quiet_on = "Shards; tensor, pipeline and expert parallelism; local SGD; join(); gradients that are averaged by "
                "hand; a communication hook.",
    .fix = "Run the last forward pass of every update through the DDP wrapper, not its .module, and outside no_sync(). "
           "DDP reads require_backward_grad_sync in the forward pass, so set that before it.",
    .explained_by = (const char *const[]){"zero-grad-mid-accumulation", "missing-zero-grad", NULL},
    .state_size = sizeof(state),
    .evidence_size = sizeof(evidence),
    .on_round = on_round,
    .describe = describe_replicas,
};
