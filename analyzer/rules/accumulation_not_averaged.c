#include "analyzer/engine/rule.h"
#include "analyzer/model/group.h"

/* A group's token count may equal one microbatch's size by chance, which makes a weighted sum look like a mean.
 * So in a loop that has been seen to average, it takes several. */
enum { SUMS_IN_A_ROW = 4 };

typedef struct {
    int64_t averaged, summed;
} state;

typedef struct {
    int size;
    series norm;
} evidence;

/* A mean times its count is a sum. */
static bool was_only_multiplied(const record *update, const group *micro)
{
    bool was = false;
    for (const gs_call *each = update->terms; each < update->terms + update->term_count; each++)
        was |= nearly(each->term.weight, micro->weight) && each->term.divisor == 1 &&
               !nearly(each->term.count, micro->weight);
    return was && micro->weight > 1;
}

static void on_call(context *now, const gs_call *use)
{
    if (now->gradients->held.passes < 2)
        return;
    const gs_call *step = step_of_use(now->record, use);
    state *own = now->state;
    group micro = group_in(now->loop, now->gradients);
    if (!step || micro.size < 2 || (step->flags & (GS_SKIPPED | GS_FAILED | GS_NONFINITE)))
        return;
    const pass *oldest = loop_pass(now->loop, now->gradients->held.first_pass);
    if (oldest && oldest->used_by) /* for an optimizer that steps more often, each may be a whole loss */
        return;
    if (micro.all_means && !micro.one_value && isnan(micro.weight) && nearly(micro.most_weight, 1))
        leave_unjudged(now,
                       "The mean losses of several microbatches were summed, and then clamped by hand so hard that "
                       "a division may hide in it. Divide each loss before backward, and that can be judged.");
    else if (micro.all_means && !micro.one_value && !nearly(micro.weight, 1) &&
             was_only_multiplied(now->record, &micro))
        leave_unjudged(
            now, "The mean losses of several microbatches were multiplied by a constant and summed, with no division. "
                 "Whether that constant allows for their number was not judged. If it does not, divide each loss by "
                 "that number.");
    if (!micro.all_means || micro.one_value || !nearly(micro.weight, 1)) {
        own->averaged++;
        if (own->summed == 1)
            withdraw_tentative(now);
        own->summed = 0;
        return;
    }
    if (step_may_divide_by(step, micro.size)) {
        leave_unjudged(
            now, "The mean losses of several microbatches were summed. The optimizer or a gradient hook may "
                 "average them out of sight, so that was not judged. Divide each loss before backward, and it can be.");
        return;
    }
    if (++own->summed < (own->averaged ? SUMS_IN_A_ROW : 1))
        return;
    finding *found = raise_on(now, micro.first);
    evidence *seen = found->evidence;
    found->tentative = found->count == 1 && !own->averaged;
    seen->size = micro.size > seen->size ? micro.size : seen->size;
    series_add(&seen->norm, now->step, now->record->norm_post_unscale);
}

static void describe_sum(const finding *found, description *out)
{
    const evidence *seen = found->evidence;
    say(out, "Damage",
        "With %d microbatches the gradient is %d times that of one large batch, for the learning rate "
        "and for any clip. Its median norm is %s.",
        seen->size, seen->size, spell_number(series_median(&seen->norm)).s);
    text_add(&out->fix, "Divide each loss by %d before backward.", seen->size);
}

const rule accumulation_not_averaged = {
    .id = "accumulation-not-averaged",
    .severity = SEVERITY_WARNING,
    .group = GROUP_ACCUMULATION,
    .summary = "The mean losses of several microbatches were summed, not averaged",
    .harm = "The gradient grows with the number of microbatches, so the learning rate and the clip threshold mean "
            "something else whenever that number changes.",
    .quiet_on = "A summed loss over the group's token count; two different losses of one batch; gradients that are "
                "divided afterwards.",
    .fix = "Divide each loss by the number of microbatches.",
    .scope = PER_OPTIMIZER,
    .state_size = sizeof(state),
    .evidence_size = sizeof(evidence),
    .updates_in_order = 1,
    .calls = CALL(STEP) | CALL(CLOSURE),
    .on_call = on_call,
    .describe = describe_sum,
};
