#include "analyzer/engine/analysis.h"
#include "analyzer/rules/fp32_advice.h"
#include "analyzer/rules/origin_common.h"

#include <float.h>
#include <string.h>

enum { STORY_POINTS = 4 };
enum { FIRST_UPDATES = 3, LASTING_STEPS = 8 };
enum { RECOVERY_STEPS = 8 }; /* without inf or NaN, after which lost weights must have been restored */

static const double CLEAR_GROWTH = 4; /* from the first peak to the last */

typedef struct {
    bool has_lost_weights;
    int64_t lost_at, last_bad_step;
    int64_t scaled_grad_step; /* the last in which autograd.grad was given a scaled loss, plus 1 */
} state;

typedef struct {
    outcomes batches;
    gs_call first;
    const layer *earlier;
    bool is_exact;
    point story[STORY_POINTS];
    int story_length;
    int64_t applied_before;
    bool rate_rose, uses_fp16, follows_scaled_grad;
} evidence;

static const double BF16_MAX = 0x1.fep127;

static const char PRODUCT[] = "Scale an operand down before the product, not the result after it.";

static const char CAST[] =
    "Autocast casts this op's input to fp16, which ends at 65,504. Normalise the value before it "
    "gets here, or train in bf16.";

static const op_advice autocast_ops[] = {{"mm", CAST}, {"matmul", CAST}, {"convolution", CAST}, {NULL, NULL}};

static const op_advice mask_takers[] = {
    {"softmax", "A row whose scores are all -inf has no softmax. Mask with torch.finfo(dtype).min, or leave out rows "
                "that are masked entirely."},
    {"nll_loss", "A mean over no labels is 0/0. Leave out batches in which every label is ignored, or sum the loss "
                 "and divide by a count of at least 1."},
    {"cross_entropy_loss", "A mean over no labels is 0/0: leave out batches in which every label is ignored. If logits "
                           "are masked with -inf, use torch.finfo(dtype).min, and never mask a label's own class."},
    {"kl_div", "Its input is log-probabilities, and its target is probabilities: give each through its softmax."},
    {NULL, NULL},
};

static const op_advice advice[] = {
    {"ctc", "A transcript that is longer than its input has no alignment. Leave out such samples, or pass "
            "zero_infinity=True."},
    {"weight_norm", "A direction that is all zeros is divided by its own norm. To start such a layer at zero, zero its "
                    "magnitude (weight_g, or original0), and leave the direction random."},
    {"sqrt", "Keep its argument positive, by clamping it or by repairing what makes it negative."},
    {"log", "Keep its argument above zero, or use log_softmax, logsigmoid or log1p."},
    {"div", "Keep the divisor away from zero. If it is a count, drop the batches that have nothing to count, as when "
            "all is padding."},
    {"exp", "Clamp its argument, or subtract the maximum first."},
    {"bmm", PRODUCT},
    {"matmul", PRODUCT},
    {"einsum", PRODUCT},
    {"std", "The deviation of a single value is NaN. Leave out batches or groups of one, or pass correction=0."},
    {"var", "The variance of a single value is NaN. Leave out batches or groups of one, or pass correction=0."},
    {"mean", "The mean of an empty selection is NaN. Sum it, and divide by a count of at least 1."},
    {"to_copy",
     "This op is a cast to fp16, which ends at 65,504. Normalise the value before it gets here, or train in bf16."},
    {NULL, NULL},
};

/* A model that swaps its weights in for each call hides which layer has the lost ones. */
static bool may_spread_from_lost_weights(context *now, const gs_call *call)
{
    state *own = now->state;
    const origin *born = process_origin(now->process, call->detail);
    own->has_lost_weights &= now->step <= own->last_bad_step + RECOVERY_STEPS;
    if (call->kind == GS_CALL_STATE && born && born->tensor && born->tensor->role == ROLE_WEIGHT &&
        !own->has_lost_weights) {
        own->has_lost_weights = true;
        own->lost_at = now->step;
    }
    own->last_bad_step = now->step;
    return own->has_lost_weights && born && !born->op && call->origin.inf_count == 0 && now->step > own->lost_at;
}

/* Where every layer gives fp32, the ops between them may still run in fp16. A loss scale says that some do. */
static bool hides_fp16(const context *now, const gs_call *call)
{
    return now->record->scale > 1 && !now->loop->seen_bf16 && call->origin.input_peak > GS_FP16_MAX &&
           !(call->flags & GS_NOT_IN_FP16);
}

/* An overflow beside a mask that is kept as a weight would mostly end in NaN. */
static bool picks_minus_inf(const gs_call *call, const origin *born)
{
    return (call->flags & GS_OF_MINUS_INF) && !born->op && call->origin.nan_count == 0 &&
           !(born->tensor && born->tensor->is_fp16);
}

static void on_call(context *now, const gs_call *call)
{
    state *own = now->state;
    if (call->kind == GS_CALL_SCALED_GRAD) {
        own->scaled_grad_step = now->step + 1;
        return;
    }
    if (may_spread_from_lost_weights(now, call) || call->kind == GS_CALL_STATE)
        return;
    const origin *born = origin_of_phase(now, call, PHASE_FORWARD);
    /* Synchronised layers hand one rank's bad input to the others. */
    if (!born || (now->cause && now->cause->phase == PHASE_INPUT && now->record->origin == born))
        return;
    finding *found = raise_birth(now, call, born);
    evidence *seen = found->evidence;
    if (seen->first.kind != GS_CALL_ORIGIN) {
        const peak_history *peaks = growth_of_layer(now->growth, born->layer);
        seen->story_length = peaks ? growth_story(peaks, seen->story, STORY_POINTS) : 0;
        seen->rate_rose = peaks && growth_follows_rate(peaks);
        const tally *counts = analysis_tally(now->analysis, now->process, now->record->optimizer);
        seen->applied_before = counts ? counts->steps - counts->skipped : 0;
        found->runaway = runaway_in(now->loop);
    }
    if (seen->first.kind != GS_CALL_ORIGIN || (origin_is_exact(born) && !seen->is_exact)) {
        seen->first = *call;
        seen->earlier = process_layer(now->process, call->module);
        found->fails_in_any_type = born->op && call->origin.inf_count == 0 && !(call->origin.input_peak > GS_FP16_MAX);
        found->fails_in_any_type |= picks_minus_inf(call, born);
        seen->is_exact = origin_is_exact(born);
        seen->follows_scaled_grad |=
            own->scaled_grad_step == now->step + 1 && !now->loop->reads_scale && call->origin.inf_count > 0;
        seen->uses_fp16 = now->loop->seen_fp16 || (born->tensor && born->tensor->is_fp16) || hides_fp16(now, call);
    }
}

/* These give NaN for a negative number, and for no other. */
static bool fails_only_below_zero(const char *op)
{
    static const char *const ops[] = {"log", "log2", "log10", "log1p", "sqrt", "rsqrt"};
    bool is_one = false;
    for (size_t i = 0; i < COUNT_OF(ops); i++)
        is_one |= same_string(op, ops[i]);
    return is_one;
}

static void say_values(const finding *found, description *out)
{
    const gs_call *first = &((const evidence *)found->evidence)->first;
    text *row = say(out, "Values", "%s", "");
    if (first->flags & GS_OF_NOTHING)
        text_add(row, "input empty, ");
    else if (first->origin.nan_count > 0 && fails_only_below_zero(found->origin->op))
        text_add(row, "input below zero, ");
    else if ((first->flags & GS_OF_MINUS_INF) && found->origin->op)
        text_add(row, "input has -inf, ");
    else if (!isnan(first->origin.input_peak))
        text_add(row, "input max %s, ", spell_number(first->origin.input_peak).s);
    if ((first->flags & GS_OF_MINUS_INF) && !found->origin->op)
        text_add(row, "a weight has -inf, ");
    else if (!isnan(first->origin.weight_peak))
        text_add(row, "weights finite (max %s), ", spell_number(first->origin.weight_peak).s);
    bool has_inf = first->origin.inf_count > 0, has_nan = first->origin.nan_count > 0;
    text_add(row, "output %s", has_inf && has_nan ? "inf and NaN" : has_inf ? "inf" : has_nan ? "NaN" : "not finite");
}

static void say_earlier_layer(const finding *found, description *out)
{
    const layer *earlier = ((const evidence *)found->evidence)->earlier;
    if (!earlier)
        return;
    text *row = say(out, "Also", "%s", "");
    add_layer_name(row, earlier);
    if (*earlier->name && found->origin->layer && !same_string(earlier->model, found->origin->layer->model))
        text_add(row, " of %s", earlier->model);
    text_add(row, " overflowed earlier in that pass. It, and layers between the two, may need the same fix.");
}

static const char *how_to_stop_growth(const evidence *seen)
{
    if (seen->rate_rose)
        return "Lower the learning rate: this output grew as the rate rose.";
    if (seen->first.origin.input_peak > GS_FP16_MAX)
        return "The input had outgrown fp16 before it got here: normalise it, or stop its growth.";
    return "Stop the growth: lower the learning rate, or normalise this layer's input.";
}

/* A layer that gives fp32 may have ops that give fp16, but only its ops can show that. */
static bool overflowed_fp16(const finding *found)
{
    const evidence *seen = found->evidence;
    const tensor *output = found->origin->tensor;
    return seen->uses_fp16 && seen->first.origin.inf_count > 0 && !(seen->first.flags & GS_NOT_IN_FP16) &&
           (!output || output->is_fp16);
}

/* Gives whether it was born in a gradient that the script computes as a part of its loss. */
static bool advise_for_derivative(const finding *found, description *out)
{
    const evidence *seen = found->evidence;
    const char *op = found->origin->op;
    bool is_node = op && strncmp(op, GS_DERIVATIVE_PREFIX, strlen(GS_DERIVATIVE_PREFIX)) == 0;
    if (!is_node && !same_string(op, GS_DERIVATIVE_CALL_NAME))
        return false;
    if (seen->uses_fp16 && seen->first.origin.inf_count > 0)
        text_add(&out->fix,
                 "The gradient that torch.autograd.grad gives to the loss may have outgrown fp16: run that forward "
                 "pass with autocast off. If it stays, look for a root, a logarithm or a division at 0.");
    else if (is_node)
        text_add(&out->fix,
                 "torch.autograd.grad gives this derivative to the loss. Keep the op's argument away from the point "
                 "where it is infinite, as with an epsilon under a root. A mask on the result comes too late.");
    else
        text_add(&out->fix, "The function is finite, and its derivative is not. Look in it for a root, a power under 1 "
                            "or an acos, and keep its argument away from the point where the derivative is infinite.");
    return true;
}

/* Gives whether it was computed from no elements. */
static bool advise_for_empty_input(const finding *found, description *out)
{
    if (!(((const evidence *)found->evidence)->first.flags & GS_OF_NOTHING))
        return false;
    text_add(&out->fix,
             "A mean over an empty selection is 0/0. Leave this term out where nothing is selected. Or sum it, "
             "and divide by a count of at least 1.");
    return true;
}

/* Gives whether arithmetic was done on a mask. A softmax or a loss expects one, and has advice of its own. */
static bool advise_for_mask(const finding *found, description *out)
{
    const char *op = found->origin->op;
    const gs_call *first = &((const evidence *)found->evidence)->first;
    if (picks_minus_inf(first, found->origin)) {
        text_add(
            &out->fix,
            "The -inf in this layer's weights forbids something, such as a transition, that these batches seem to use. "
            "Repair their labels, or forbid it with a finite number such as -1e4.");
        return true;
    }
    if (!op || !(first->flags & GS_OF_MINUS_INF) || advice_for(mask_takers, op) || fails_only_below_zero(op))
        return false;
    if (first->origin.nan_count == 0)
        text_add(&out->fix,
                 "The -inf is older than %s, which only passes it on to the loss. If it is a mask's, look for labels "
                 "that the mask forbids, and repair them. Otherwise look for a logarithm of 0.",
                 op);
    else
        text_add(&out->fix,
                 "The -inf, as from a mask, gives NaN once it is multiplied by 0 or taken from itself. Apply the mask "
                 "after %s, or fill with a finite number such as -1e4.",
                 op);
    return true;
}

/* No arithmetic ends on exactly the largest number of a type. Gives whether the input holds one. */
static bool advise_for_largest_number(const finding *found, description *out)
{
    double peak = ((const evidence *)found->evidence)->first.origin.input_peak;
    if (peak != FLT_MAX && peak != BF16_MAX)
        return false;
    text_add(&out->fix, "Its input holds the largest number of its type, as torch.nan_to_num makes of inf. Keep inf "
                        "out of the data, or pass posinf=0 and neginf=0. If it is a mask's finfo.min, take that from "
                        "the type in which this layer computes.");
    return true;
}

/* Gives whether the loss scale may have got into the forward pass, as through the inner step of meta-learning. */
static bool advise_for_scaled_grad(const finding *found, description *out)
{
    if (!((const evidence *)found->evidence)->follows_scaled_grad)
        return false;
    say(out, "Why",
        "In this step torch.autograd.grad was given a scaled loss, and the script had not called scaler.get_scale(). "
        "So whatever is computed from those gradients carries the loss scale.");
    text_add(&out->fix, "Divide those gradients by scaler.get_scale() before they are used. If the overflow stays, "
                        "it has another cause, which the next report will name.");
    return true;
}

/* A run that its first updates wreck has no finite loss that shows the divergence. */
static void point_to_first_updates(const finding *found, description *out)
{
    const evidence *seen = found->evidence;
    bool lasts = found->count >= LASTING_STEPS && 2 * found->count > found->last_step - found->first_step;
    if (lasts && seen->first.origin.inf_count > 0 && seen->applied_before > 0 && seen->applied_before <= FIRST_UPDATES)
        text_add(
            &out->fix,
            "It began after just %s, and came on most batches since: first try a lower learning rate, or a warm-up. ",
            spell_count(seen->applied_before, "applied update").s);
}

static void advise_for_op(const finding *found, description *out)
{
    const evidence *seen = found->evidence;
    const origin *born = found->origin;
    bool input_outgrew_fp16 = seen->uses_fp16 && seen->first.origin.input_peak > GS_FP16_MAX;
    point_to_first_updates(found, out);
    const char *cast = input_outgrew_fp16 ? advice_for(autocast_ops, born->op) : NULL;
    const char *specific = cast ? cast : advice_for(mask_takers, born->op);
    specific = specific ? specific : advice_for(advice, born->op);
    if (specific) {
        text_add(&out->fix, "%s", specific);
        if (overflowed_fp16(found) && !cast && (specific == PRODUCT || same_string(born->op, "exp")))
            text_add(&out->fix, " Or compute it in fp32, with autocast off: fp16 ends at 65,504.");
    } else if (input_outgrew_fp16 && !born->op && born->tensor && born->tensor->is_fp16 &&
               seen->first.origin.inf_count == 0) {
        text_add(&out->fix,
                 "This layer computes in fp16, which ends at 65,504. Normalise its input before it gets here.");
    } else if (overflowed_fp16(found) && born->layer) {
        advise_fp32(out, found, seen->earlier);
    } else if (overflowed_fp16(found)) {
        text_add(&out->fix,
                 "Compute the loss in fp32: call .float() on the model's output, and do so with autocast off, or a "
                 "product or a convolution in the loss goes back to fp16. That ends at 65,504.%s",
                 born->op ? "" : " If it is in fp32 already, look there for a division by 0 or a logarithm of 0.");
    } else if (seen->first.origin.input_peak > HUGE_NUMBER || seen->first.origin.weight_peak > HUGE_NUMBER) {
        text_add(&out->fix, "The values were out of all bounds before this, so no wider type helps. If they grew over "
                            "several steps, lower the learning rate or clip the gradients. If they came at once, "
                            "look in the batch for a huge number, such as torch.nan_to_num makes of inf.");
    } else if (input_outgrew_fp16 && !born->op && born->layer) {
        text_add(&out->fix, "Normalise this layer's input. It is past 65,504, and so becomes inf in any op that "
                            "autocast runs in fp16.");
    } else if (born->op) {
        text_add(&out->fix, "Keep the arguments of %s where its result is finite, as by clamping them.", born->op);
    } else if (born->tensor && born->tensor->is_fp16 && seen->first.origin.input_peak > sqrt(GS_FP16_MAX)) {
        text_add(&out->fix,
                 "This layer computes in fp16, which ends at 65,504, so a product or a square of such inputs "
                 "overflows, and a softmax or a difference then gives NaN. Normalise its input, or run it in fp32 or "
                 "bf16. If the NaN stays, look in its forward for a logarithm, a root or a division.");
    } else {
        text_add(&out->fix,
                 "Look in %s for a logarithm, a root or a division, or a softmax or a mean over nothing, and "
                 "keep its argument in range.",
                 born->layer ? "this layer's forward" : "the loss");
    }
}

static void describe_forward(const finding *found, description *out)
{
    const evidence *seen = found->evidence;
    bool grew =
        seen->story_length > 1 && seen->story[seen->story_length - 1].value > seen->story[0].value * CLEAR_GROWTH;
    say_values(found, out);
    say_earlier_layer(found, out);
    if (grew)
        say_growth(out, found, seen->story, seen->story_length, found->first_step);
    say_kernels(out, found->origin);
    say_outcomes(out, found);
    if (advise_for_scaled_grad(found, out))
        return;
    if (observer_of(out, found)->saw_scaler && seen->batches.evaluations < found->count)
        say(out, "Why", "The loss scale acts only on backward, so no scale can cure this.");
    if (!found->origin->op && !found->origin->layer && !is_in_c(found))
        say(out, "Targets", "Look at them too: not every tensor that the loss uses could be seen.");

    if (explain_lost_guard(out, found) || advise_for_derivative(found, out) || advise_for_empty_input(found, out) ||
        advise_for_mask(found, out) || advise_for_largest_number(found, out))
        return;
    if (grew && seen->first.origin.inf_count > 0)
        text_add(&out->fix,
                 "%s fp32 or bf16 for this layer lifts the limit, not the growth. A checkpoint from step %lld or "
                 "before leaves room to change course.",
                 how_to_stop_growth(seen),
                 trainer_step_of(found, llround(seen->story[(seen->story_length - 1) / 2].step)));
    else if (found->runaway.happened && !found->fails_in_any_type)
        advise_on_runaway(out, found);
    else
        advise_for_op(found, out);
}

const rule nonfinite_forward = {
    .id = "nonfinite-forward",
    .severity = SEVERITY_ERROR,
    .group = GROUP_ORIGIN,
    .summary = "Inf or NaN was born in the forward pass or the loss",
    .harm = "The batch is lost, and the scaler backs off although no scale can cure it. If the gradients come out "
            "finite, nothing is even skipped.",
    .quiet_on = "A -inf mask; inf or NaN that reaches neither the loss nor a gradient; one that only spreads from a "
                "bad input or weight. In an evaluation, NaN that spoils no loss.",
    .fix = "Keep the op's arguments in range. If it overflows in fp16, run its layer in fp32, or train in bf16.",
    .explained_by = (const char *const[]){DESTRUCTIVE_MISTAKES, NULL},
    .evidence_size = sizeof(evidence),
    .state_size = sizeof(state),
    .calls = CALL(ORIGIN) | CALL(STATE) | CALL(SCALED_GRAD),
    .on_call = on_call,
    .describe = describe_forward,
};
