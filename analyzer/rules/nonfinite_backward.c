#include "analyzer/engine/observer.h"
#include "analyzer/rules/origin_common.h"

#include "analyzer/model/growth.h"

#include <float.h>
#include <string.h>

typedef struct {
    const origin *last; /* the latest overflow that was taken for routine */
    int64_t last_step;
    bool last_had_inf;
    double last_scale;
    text doubt; /* for coverage */
} state;

typedef struct {
    outcomes batches;
    double lowest_scale;    /* if it was judged by that; else 0 */
    double leap, true_peak; /* if the op's result was still finite in fp32: by what factor, and to what; else 0 */
    double scale;           /* at that leap */
} evidence;

static const char SAVED_NAN[] = "A product fails only if a factor held inf or NaN in the forward pass, as from a "
                                "missing value in the data, or a logarithm of 0. Keep that out before this op.";

static const op_advice advice[] = {
    {"sqrt", "Its derivative is infinite at 0. Add a small epsilon under the root, or mask the zeros out before it."},
    {"acos", "Its derivative is infinite at 1 and -1. Clamp the argument just inside them, in fp32."},
    {"asin", "Its derivative is infinite at 1 and -1. Clamp the argument just inside them, in fp32."},
    {"atan2", "Its derivative divides by the sum of its arguments' squares, which overflows fp16 once both are under "
              "0.003. Call .float() on them, and keep them from being 0 together."},
    {"pow", "A power under 1 has an infinite derivative at 0: add a small epsilon to the base. With a higher power, "
            "the base itself is inf or NaN, as from a missing target: fill it in first."},
    {"log", "Its derivative is infinite at 0. Clamp the argument before it."},
    {"exp", "It overflowed in the forward pass, as it does above 88 (above 11 in fp16), and a later op hid the inf. "
            "Find what makes its argument so large, such as inputs that are not normalised."},
    {"div", "Keep the divisor away from zero."},
    {"mul", SAVED_NAN},
    {"mm", SAVED_NAN},
    {"convolution", SAVED_NAN},
    {NULL, NULL},
};

/* Without a scale nothing has magnified the gradients, and there is no second occurrence to wait for: this update
 * spoils the weights. Inf may still be a true gradient that outgrew fp16, so only NaN alone counts. */
static bool is_fatal_unscaled(const context *now, const gs_call *call)
{
    return now->record->scale == 1 && now->record->scaler == GS_NONE && !now->record->skipped &&
           !(call->flags & GS_DROPPED) && call->origin.nan_count > 0 && call->origin.inf_count == 0 &&
           now->attempt->world_size < 2;
}

/* Torch's own nodes are stored under their ops' names, which are in lower case. */
static bool is_an_autograd_function(const origin *born)
{
    return born->op && strstr(born->op, "Backward");
}

/* Backing off has let updates through, and yet the NaN is back at the lower scale. */
static void doubt_routine(context *now, state *own, const gs_call *call, const origin *born)
{
    bool is_back = own->last && !own->last_had_inf && call->origin.inf_count == 0 && now->step > own->last_step + 1 &&
                   now->record->scale < own->last_scale;
    if (!is_back || !is_an_autograd_function(born) || own->doubt.count > 0)
        return;
    text_add(&own->doubt, "NaN came back at a lower scale, from %s", born->op);
    if (born->site)
        text_add(&own->doubt, " at %s:%d", base_name(born->site->file), born->site->line);
    text_add(&own->doubt, ". An autograd.Function is never run again as a test, so whether a scale cures it was not "
                          "judged. If the skips go on, look in its backward for 0/0 or 0 times inf.");
    leave_unjudged(now, text_of(&own->doubt));
}

static void on_call(context *now, const gs_call *call)
{
    state *own = now->state;
    const origin *born = origin_of_phase(now, call, PHASE_BACKWARD);
    if (!born)
        return;
    if (born->curable != 0 && !is_fatal_unscaled(now, call)) {
        doubt_routine(now, own, call, born);
        *own = (state){born, now->step, call->origin.inf_count > 0, now->record->scale, own->doubt};
        return;
    }
    finding *found = raise_birth(now, call, born);
    evidence *seen = found->evidence;
    if (call->origin.leap_peak > 0 && seen->leap == 0) {
        seen->leap = call->origin.leap_peak / call->origin.input_peak;
        seen->scale = now->record->scale;
        seen->true_peak = call->origin.leap_peak / now->record->scale;
    }
    bool looks_alike = born->replaces == own->last && own->last_had_inf == (call->origin.inf_count > 0);
    if (found->count == 1 && born->replaces && looks_alike && own->last_step < now->step) {
        found->first_step = own->last_step; /* the one that armed the watch */
        found->count++;
        seen->batches.skipped++;
    }
}

static void on_tick(context *now, const tick *turn)
{
    const origin *born = turn->origin;
    if (!turn->skipped || !born || born->phase != PHASE_BACKWARD || born->curable >= 0 ||
        (!born->layer && !born->tensor && !born->op) || !now->scaler->streak.is_spiral ||
        now->scaler->streak.incurable || !(turn->scale <= GS_HOPELESS_SCALE) || turn->origin_rank != now->process->rank)
        return;
    finding *found = raise_at(now, NULL);
    evidence *seen = found->evidence;
    if (!found->origin) {
        found->origin = born;
        found->place = (place){born->site, born->layer, born->op, !born->op};
        found->first_step = now->scaler->streak.first_step;
        found->count = now->scaler->streak.length;
    }
    seen->batches.skipped = found->count;
    seen->lowest_scale = fmax(turn->scale, FLT_TRUE_MIN);
}

static void describe_leap(const finding *found, description *out)
{
    const evidence *seen = found->evidence;
    say(out, "Proof",
        "The loss was finite, but this op's backward made the gradient %s times as large: %s without the loss scale. "
        "That is inf once it is back in fp16, at any scale above %s.",
        spell_number(seen->leap).s, spell_number(seen->true_peak).s, spell_number(GS_FP16_MAX / seen->true_peak).s);
    say_kernels(out, found->origin);
    say_outcomes(out, found);
    if (same_string(found->origin->op, "binary_cross_entropy"))
        text_add(&out->fix, "A probability has been rounded to 0 or 1. Leave the sigmoid out, and use "
                            "binary_cross_entropy_with_logits.");
    else
        text_add(&out->fix,
                 "Only a tiny epsilon keeps this %s finite, as when a vector of zeros is normalised or a probability "
                 "is 0. Keep such values out of it. A larger epsilon helps only once that gradient is under %s, for "
                 "the scale of that step.",
                 found->origin->op, spell_number(GS_FP16_MAX / seen->scale).s);
}

/* A module that holds others returns after them, wherever it has used weights of its own. */
static bool is_last_with_weights(const description *out, const finding *found)
{
    const loop *seen = &observer_of(out, found)->loop;
    const pass *last = loop_pass(seen, seen->pass_count);
    const layer *head = last ? process_layer(found->process, last->call.module) : NULL;
    return head && same_layer(head, found->origin->layer) && !process_has_sublayer(found->process, head);
}

static void describe_backward(const finding *found, description *out)
{
    const evidence *seen = found->evidence;
    if (seen->leap > 0) {
        describe_leap(found, out);
        return;
    }
    if (found->origin->curable == 0)
        say(out, "Proof", "The loss was finite, and this op's backward gives inf or NaN even for a gradient of zeros.");
    else if (seen->lowest_scale == 0)
        say(out, "Proof", "The loss was finite, and the gradients held NaN although nothing scaled them.");
    else
        say(out, "Proof", "The loss was finite, and the overflow stayed down to a scale of %s.",
            spell_scale(seen->lowest_scale).s);
    if (!found->origin->op && found->origin->layer)
        say(out, "", "%s",
            is_last_with_weights(out, found)
                ? "This is the last layer with weights, so it is born in the backward of the loss, or of something "
                  "else from here on."
                : "It is born in this layer's backward, or between it and the next layer with weights.");
    say_kernels(out, found->origin);
    say_outcomes(out, found);
    if (explain_lost_guard(out, found))
        return;
    const char *specific = advice_for(advice, found->origin->op);
    if (is_an_autograd_function(found->origin))
        text_add(&out->fix, "This is an autograd.Function, and the lines here are of its forward pass. Look in its "
                            "backward for a division by 0, or 0 times inf, and keep its inputs away from that point.");
    else if (specific)
        text_add(&out->fix, "%s", specific);
    else if (found->origin->op)
        text_add(&out->fix,
                 "Keep the argument of %s away from the point where its derivative is infinite. If it has none, that "
                 "argument was already inf or NaN, and a later op hid it from the loss: look at what computes it.",
                 found->origin->op);
    else
        text_add(&out->fix,
                 "Look there for a root, a norm, a power under 1 or an acos, and keep its argument away from "
                 "the point where its derivative is infinite.");
    if (!is_in_c(found))
        text_add(&out->fix, " A mask or torch.where on the result comes too late: in backward, 0 times inf is NaN.");
}

static void free_state(void *own)
{
    text_free(&((state *)own)->doubt);
}

const rule nonfinite_backward = {
    .id = "nonfinite-backward",
    .severity = SEVERITY_ERROR,
    .group = GROUP_ORIGIN,
    .summary = "Inf or NaN was born in the backward pass, and no scale would cure it",
    .harm = "It looks like a routine overflow, so the scaler keeps backing off. The cause is a derivative that is "
            "infinite, as that of sqrt at 0 or of acos at 1, or that only a tiny epsilon keeps finite.",
    .quiet_on = "An overflow that a lower scale cures; a NaN that a mask stops before it reaches a parameter.",
    .fix = "Keep the op's argument away from the point where its derivative is infinite.",
    .explained_by = (const char *const[]){"missing-zero-grad", "double-scale", NULL},
    .redundant_if_explained = true,
    .state_size = sizeof(state),
    .free_state = free_state,
    .evidence_size = sizeof(evidence),
    .calls = CALL(ORIGIN),
    .on_call = on_call,
    .on_tick = on_tick,
    .describe = describe_backward,
};
