#include "analyzer/rules/uneven_accumulation.h"

#include "analyzer/engine/observer.h"
#include "analyzer/model/group.h"

/* The last batch of an epoch is short too, so counts must differ this much, in most groups and in several. */
static const double UNEQUAL_COUNTS = 1.5;
enum { UNEQUAL_GROUPS = 4 };

extern const rule uneven_accumulation;

typedef struct {
    double full_weight;  /* of a microbatch in the last full group */
    double early_weight; /* of an uneven group that came before any full one */
    int early_size;
    int64_t early_step;
    int64_t counted_groups, unequal_groups;
} state;

typedef struct {
    int shortest, longest, full;
    int64_t unused;
    double least_count, most_count; /* in the group where they differed most */
} evidence;

void uneven_raise_leftover(const context *now, const gs_call *zero, int microbatches, int full)
{
    context own = *now;
    own.rule = &uneven_accumulation;
    evidence *seen = raise_on(&own, zero)->evidence;
    seen->unused += microbatches;
    seen->full = full;
}

static void raise_size(const context *now, const group *micro, int size, int64_t step)
{
    evidence *seen = raise_on_step(now, micro->first, step)->evidence;
    seen->full = (int)lround(1 / micro->weight);
    if (size < seen->full)
        seen->shortest = seen->shortest && seen->shortest < size ? seen->shortest : size;
    else
        seen->longest = seen->longest > size ? seen->longest : size;
}

static void see_counts(context *now, state *own, const group *micro)
{
    if (micro->size < 2 || !(micro->least_count > 0))
        return;
    double spread = micro->most_count / micro->least_count;
    own->counted_groups++;
    own->unequal_groups += spread >= UNEQUAL_COUNTS;
    if (spread < UNEQUAL_COUNTS || own->unequal_groups < UNEQUAL_GROUPS ||
        2 * own->unequal_groups <= own->counted_groups)
        return;
    evidence *seen = raise_on(now, micro->first)->evidence;
    if (!(seen->most_count / seen->least_count >= spread)) {
        seen->least_count = micro->least_count;
        seen->most_count = micro->most_count;
    }
}

static void on_call(context *now, const gs_call *use)
{
    const gradients *of = now->gradients;
    const pass *last = loop_last_unused(now->loop, of);
    if (!last || (of->held.passes == 1 && last->call.backward.weight * of->held.hand_factor >= 1))
        return;
    const gs_call *step = step_of_use(now->record, use);
    state *own = now->state;
    group micro = group_in(now->loop, now->gradients);
    if (!step || !micro.first || !micro.all_means || !(micro.weight < 1 && micro.weight > 0))
        return;
    if (nearly(micro.size * micro.weight, 1)) {
        if (nearly(own->early_weight, micro.weight))
            raise_size(now, &micro, own->early_size, own->early_step);
        own->full_weight = micro.weight;
        own->early_weight = 0;
        see_counts(now, own, &micro);
    } else if (!(step->flags & GS_SKIPPED)) {
        if (nearly(own->full_weight, micro.weight)) {
            raise_size(now, &micro, micro.size, now->step);
        } else if (own->full_weight == 0 && own->early_size == 0) {
            own->early_weight = micro.weight;
            own->early_size = micro.size;
            own->early_step = now->step;
        }
    }
}

static void advise_on_counts(description *out, library trainer)
{
    if (trainer == HF_TRAINER_LIBRARY)
        text_add(&out->fix,
                 "Have the model's forward take num_items_in_batch, and return the sum of its tokens' losses "
                 "divided by that.");
    else if (trainer == LIGHTNING_LIBRARY)
        text_add(&out->fix, "Pack or bucket the samples, so that microbatches hold about as many tokens each.");
    else
        text_add(&out->fix,
                 "Count the labelled tokens of the whole group first. Then use reduction=\"sum\", and divide "
                 "each loss by that count%s.",
                 trainer == ACCELERATE_LIBRARY ? " over gradient_accumulation_steps" : " alone");
}

static void describe_groups(const finding *found, description *out)
{
    const evidence *seen = found->evidence;
    library trainer = observer_of(out, found)->loop.trainer;
    if (seen->unused > 0)
        say(out, "Damage", "%s filled no group of %d, and %s cleared unused, as at the end of an epoch.",
            spell_count(seen->unused, "microbatch").s, seen->full, seen->unused > 1 ? "were" : "was");
    const int sizes[] = {seen->shortest, seen->longest};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        if (sizes[i] > 0)
            say(out, "Damage",
                "A group of %s was divided by %d, so its gradient was %.0f%% of what a full group gives.",
                spell_count(sizes[i], "microbatch").s, seen->full, 100.0 * sizes[i] / seen->full);
    }
    if (seen->most_count > 0) {
        say(out, "Damage", "Means over as few as %s and as many as %s tokens got the same weight in one update.",
            spell_number(seen->least_count).s, spell_number(seen->most_count).s);
        advise_on_counts(out, trainer);
    } else if (seen->unused > 0 || seen->longest > 0) {
        text_add(&out->fix, "End each epoch at a multiple of %d microbatches, or count the groups across epochs%s.",
                 seen->full, seen->unused > 0 ? " and clear the gradients only after a step" : "");
    } else if (trainer == HF_TRAINER_LIBRARY || trainer == LIGHTNING_LIBRARY || trainer == ACCELERATE_LIBRARY) {
        text_add(&out->fix, "Make the number of batches in an epoch a multiple of %d%s.", seen->full,
                 trainer == LIGHTNING_LIBRARY ? ", as with limit_train_batches" : "");
    }
}

const rule uneven_accumulation = {
    .id = "uneven-accumulation",
    .severity = SEVERITY_NOTE,
    .group = GROUP_ACCUMULATION,
    .summary = "Some samples weighed more than others in an accumulated update",
    .harm = "A group is shorter or longer than its divisor, an epoch's last microbatches go unused, or means over "
            "unequal counts of tokens are averaged. Accelerate and Lightning do the first by default.",
    .quiet_on = "A short group that is divided by its real length; a summed loss over the group's token count.",
    .fix = "Divide by the number of microbatches that the group really has, or leave its batches out.",
    .explained_by = (const char *const[]){"zero-grad-mid-accumulation", "missing-zero-grad", NULL},
    .redundant_if_explained = true,
    .scope = PER_OPTIMIZER,
    .state_size = sizeof(state),
    .evidence_size = sizeof(evidence),
    .updates_in_order = 1,
    .calls = CALL(STEP) | CALL(CLOSURE),
    .on_call = on_call,
    .describe = describe_groups,
};
