#include "analyzer/engine/observer.h"
#include "analyzer/model/group.h"

typedef struct {
    int size;
} evidence;

static bool is_in_a_library(const site *at)
{
    return at && at->within && at->within->package;
}

static void on_call(context *now, const gs_call *use)
{
    const gs_call *step = step_of_use(now->record, use);
    const pass *last = loop_last_unused(now->loop, now->gradients);
    if (!step || !last || !(last->call.flags & LOSS_DIVIDED_TWICE) || (step->flags & (GS_SKIPPED | GS_FAILED)))
        return;
    group micro = group_in(now->loop, now->gradients);
    if (micro.size < 2 || !micro.all_means || !nearly(micro.most_weight * micro.size * micro.size, 1) ||
        !is_in_a_library(process_site(now->process, micro.first->site)))
        return;
    finding *found = raise_on(now, micro.first);
    rest_on(found, "That the first division is meant for the accumulation. A weight of that size is better written "
                   "as a factor, which is not reported.");
    ((evidence *)found->evidence)->size = micro.size;
}

static void describe_divisions(const finding *found, description *out)
{
    int size = ((const evidence *)found->evidence)->size;
    say(out, "Damage",
        "Each of %d losses was divided by %d twice, so the gradient is 1/%d of that of one large batch, for the "
        "learning rate and for any clip.",
        size, size, size);
    text_add(&out->fix, "Remove your own division by %d where you compute the loss: the trainer makes it.", size);
    if (found->is_trainers_call && library_called_at(found->place.site) == NO_LIBRARY)
        text_add(&out->fix, " If you have none, the library makes both: multiply your loss by %d.", size);
}

const rule accumulation_averaged_twice = {
    .id = "accumulation-averaged-twice",
    .severity = SEVERITY_WARNING,
    .group = GROUP_ACCUMULATION,
    .summary = "The loss was divided by the number of microbatches before the trainer did so",
    .harm = "SGD's learning rate shrinks by that number, and a clip hardly ever bites.",
    .quiet_on = "A loss that is multiplied by a weight of that size; a mean of so many terms.",
    .fix = "Leave the division to the trainer.",
    .scope = PER_OPTIMIZER,
    .evidence_size = sizeof(evidence),
    .updates_in_order = 1,
    .calls = CALL(STEP) | CALL(CLOSURE),
    .on_call = on_call,
    .describe = describe_divisions,
};
