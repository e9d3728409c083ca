#include "analyzer/model/group.h"

#include <math.h>

enum { MOST_LOSSES = 8 };

group group_in(const loop *model, const gradients *of)
{
    group groups[MOST_LOSSES], largest = {0};
    uint64_t last_batches[MOST_LOSSES], number = 0;
    bool has_zero_targets[MOST_LOSSES] = {0}, has_other_targets = false;
    int count = 0;
    if (of->held.unsure || of->held.leftovers > 0 || of->held.passes >= LOOP_PASSES)
        return largest;
    for (const pass *each; (each = loop_next_pass(model, of, &number));) {
        const gs_call *call = &each->call;
        int i = 0;
        while (i < count && !is_same_loss(groups[i].first, call))
            i++;
        if (i == MOST_LOSSES)
            return (group){0};
        if (i == count)
            groups[count++] = (group){call, 0, true, true, call->backward.weight, NAN, NAN, NAN};
        groups[i].size += groups[i].size == 0 || each->batch != last_batches[i];
        last_batches[i] = each->batch;
        has_zero_targets[i] |= (call->flags & GS_ZERO_TARGETS) && call->backward.weight == 1;
        has_other_targets |= !(call->flags & GS_ZERO_TARGETS);
        groups[i].one_value &= call->backward.loss == groups[i].first->backward.loss;
        groups[i].least_count = fmin(groups[i].least_count, call->backward.count);
        groups[i].most_count = fmax(groups[i].most_count, call->backward.count);
        groups[i].all_means &= (call->flags & GS_MEAN) != 0;
        groups[i].weight = nearly(call->backward.weight, groups[i].weight) ? groups[i].weight : NAN;
    }
    /* A critic adds its loss on fakes, whose labels are all 0, to its loss on real samples. Neither is a microbatch. */
    for (int i = 0; i < count; i++)
        groups[i].all_means &= !(has_zero_targets[i] && has_other_targets);
    for (int i = 0; i < count; i++)
        largest = groups[i].size > largest.size ? groups[i] : largest;
    largest.most_weight = largest.weight * of->held.hand_factor;
    largest.weight = of->held.may_hide_division ? NAN : largest.most_weight;
    return largest;
}

const gs_call *step_of_use(const record *in, const gs_call *use)
{
    for (const gs_call *each = use; each >= in->calls && each < in->calls + in->call_count; each++) {
        if (each->kind == GS_CALL_STEP && each->optimizer == use->optimizer)
            return each;
    }
    return use->kind == GS_CALL_STEP ? use : NULL;
}
