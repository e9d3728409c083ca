#include "analyzer/engine/analysis.h"
#include "analyzer/rules/origin_common.h"

typedef struct {
    outcomes batches;
    int64_t step; /* of the counts */
    double inf_count, nan_count;
    bool is_counted, has_usual_nan, is_masked;
    const layer *taker; /* of NaN that the input has on healthy steps too */
} evidence;

static bool was_met_in_the_loss(const origin *born)
{
    return !born->tensor && !born->op;
}

/* What the loss takes for its targets may then come from the model, by way of a solver or a sampler. */
static bool weights_are_ruined(const context *now)
{
    for (size_t i = 0; i < now->analysis->findings.count; i++) {
        const finding *each = now->analysis->findings.items[i];
        const tensor *bad = each->origin && each->origin->phase == PHASE_STATE ? each->origin->tensor : NULL;
        if (bad && bad->role == ROLE_WEIGHT && !each->withdrawn && each->process == now->process &&
            each->first_step < now->step)
            return true;
    }
    return false;
}

static void on_call(context *now, const gs_call *call)
{
    const origin *born = origin_of_phase(now, call, PHASE_INPUT);
    bool is_doubtful = born && was_met_in_the_loss(born) && weights_are_ruined(now);
    finding *found = born && !is_doubtful ? raise_birth(now, call, born) : NULL;
    evidence *seen = found ? found->evidence : NULL;
    if (seen && !seen->is_counted)
        *seen = (evidence){seen->batches,          now->step,          call->origin.inf_count,
                           call->origin.nan_count, .is_counted = true, .has_usual_nan = call->flags & GS_ONLY_BY_INF};
    if (seen && seen->step == now->step)
        seen->is_masked = call->origin.nan_count > 0 && !(call->flags & GS_DROPPED) && isfinite(now->record->loss);
    if (seen && !seen->taker && !was_met_in_the_loss(found->origin)) /* else it tells of another tensor */
        seen->taker = process_layer(now->process, call->module);
}

static void point_to_an_earlier_fault(const finding *found, description *out)
{
    for (size_t i = 0; i < out->analysis->findings.count; i++) {
        const finding *each = out->analysis->findings.items[i];
        bool is_in_a_model = each->origin && each->origin->phase == PHASE_FORWARD && each->origin->layer;
        if (!is_in_a_model || !each->shown || each->process != found->process || each->first_step > found->first_step)
            continue;
        text_add(&out->fix,
                 "A model had given inf or NaN by then, at step %lld. If this data is made from a model's output, as "
                 "by an environment's step or a replay buffer, fix that %s first. ",
                 trainer_step_of(each, each->first_step), each->rule->id);
        return;
    }
}

static void describe_input(const finding *found, description *out)
{
    const evidence *seen = found->evidence;
    if (isfinite(seen->inf_count + seen->nan_count) && seen->inf_count + seen->nan_count > 0)
        say(out, seen->step == found->first_step ? "First" : "Values", "At step %lld it held %s NaN and %s inf, %s.",
            trainer_step_of(found, seen->step), spell_number(seen->nan_count).s, spell_number(seen->inf_count).s,
            was_met_in_the_loss(found->origin) ? "when the loss used it" : "before any layer had run on it");
    if (seen->has_usual_nan)
        say(out, "Gaps", "It holds NaN on good steps too, which does no harm. Look for the samples with inf.");
    if (seen->taker) {
        text *row = say(out, "Gaps", "It holds NaN on good steps too, which does no harm. This time one got into ");
        add_layer(row, seen->taker, NULL);
        text_add(row, ". Counts and rows include the harmless ones.");
    }
    say_outcomes(out, found);
    if (observer_of(out, found)->saw_scaler && seen->batches.skipped > 0)
        say(out, "Why", "No loss scale can cure bad data, so every back-off for it is in vain.");
    point_to_an_earlier_fault(found, out);
    if (seen->taker) {
        text_add(&out->fix, "Fill the missing values in for that layer too, or drop the samples that have one there.");
        return;
    }
    if (found->origin->op && !same_string(found->origin->op, "tensor")) { /* which only copies the data in */
        text_add(
            &out->fix,
            "This line makes it while it prepares the batch, in a call of %s on tensors that are finite. Keep out "
            "what makes it fail, such as a batch of one sample, a divisor of 0, or a Python number that is not finite.",
            found->origin->op);
        return;
    }
    if (seen->is_masked) {
        text_add(&out->fix, "The loss was finite, so the NaN is masked, but too late: in backward, 0 times NaN is NaN. "
                            "Fill it in before any layer gets it, as with nan_to_num(), or drop such samples.");
        return;
    }
    bool drops_them = seen->batches.dropped > 1 && seen->batches.skipped + seen->batches.applied == 0;
    text_add(&out->fix,
             "%s: a missing value, or a division by 0 or a logarithm of 0 in preprocessing, is the usual source.",
             drops_them
                 ? "The script leaves these whole batches out. To keep their good samples, repair or drop the bad ones"
                 : "Repair or drop such samples");
    if (was_met_in_the_loss(found->origin))
        text_add(&out->fix, " If the script computes it, as it may a weight or a ratio, look at that code first.");
    if (!found->capture && !is_in_c(found))
        text_add(&out->fix, " `gstrace run --capture DIR` saves %s.",
                 was_met_in_the_loss(found->origin) ? "the model's arguments, to tell the batch by" : "the batch");
}

const rule nonfinite_input = {
    .id = "nonfinite-input",
    .severity = SEVERITY_ERROR,
    .group = GROUP_ORIGIN,
    .summary = "Inf or NaN came in with the batch or its targets",
    .harm =
        "The whole update is lost, and the scaler backs off for nothing. Without a scaler it goes into the weights.",
    .quiet_on = "NaN in an input that the model fills in; a -inf mask that is passed as an input.",
    .fix = "Find the samples in the data or its preprocessing, and repair or drop them.",
    .evidence_size = sizeof(evidence),
    .calls = CALL(ORIGIN),
    .on_call = on_call,
    .describe = describe_input,
};
