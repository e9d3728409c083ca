#include "analyzer/engine/rule.h"
#include "analyzer/model/group.h"

typedef struct {
    double full_weight;  /* of a microbatch in the last full group */
    double early_weight; /* of a short group that came before any full one */
    int early_size;
    int64_t early_step;
} state;

typedef struct {
    int shortest, full;
} evidence;

static void raise_short(context *now, const group *micro, int size, int64_t step)
{
    evidence *seen = raise_on_step(now, micro->first, step)->evidence;
    *seen = (evidence){seen->shortest && seen->shortest < size ? seen->shortest : size, (int)lround(1 / micro->weight)};
}

static void on_call(context *now, const gs_call *step)
{
    state *own = now->state;
    group micro = group_in(now->loop, now->gradients);
    if (!micro.first || !micro.all_means || !(micro.weight < 1))
        return;
    if (nearly(micro.size * micro.weight, 1)) {
        if (nearly(own->early_weight, micro.weight))
            raise_short(now, &micro, own->early_size, own->early_step);
        *own = (state){.full_weight = micro.weight};
    } else if (micro.size * micro.weight < 1 && !(step->flags & GS_SKIPPED)) {
        if (nearly(own->full_weight, micro.weight))
            raise_short(now, &micro, micro.size, now->step);
        else if (own->full_weight == 0 && own->early_size == 0)
            *own = (state){.early_weight = micro.weight, .early_size = micro.size, .early_step = now->step};
    }
}

static void describe_groups(const finding *found, description *out)
{
    const evidence *seen = found->evidence;
    say(out, "Damage", "A group of %s was divided by %d, so its gradient was %.0f%% of what a full group gives.",
        spell_count(seen->shortest, "microbatch").s, seen->full, 100.0 * seen->shortest / seen->full);
}

const rule uneven_accumulation = {
    .id = "uneven-accumulation",
    .severity = SEVERITY_NOTE,
    .group = GROUP_ACCUMULATION,
    .summary = "A short group of microbatches was weighted like a full one",
    .harm =
        "Its update is smaller than the others, usually once an epoch. Accelerate and Lightning do this by default.",
    .quiet_on = "A short group that is divided by its real length.",
    .fix = "Divide by the number of microbatches that the group really has, or leave its batches out.",
    .explained_by = (const char *const[]){"zero-grad-mid-accumulation", NULL},
    .redundant_if_explained = true,
    .scope = PER_OPTIMIZER,
    .state_size = sizeof(state),
    .evidence_size = sizeof(evidence),
    .updates_in_order = 1,
    .calls = CALL(STEP),
    .on_call = on_call,
    .describe = describe_groups,
};
