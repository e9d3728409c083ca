#include "analyzer/rules/unscale_advice.h"

/* A term up to so many times the true gradient has the size of unscaled gradients. One that carries the scale, as a
 * gradient that was put aside does, is larger. */
static const double LARGEST_PLAIN_TERM = 8;
static const double LEAST_TELLING_SCALE = 128;

typedef struct {
    gs_call addition; /* of this update; of kind NONE if there is none */
    double scale;
    int scalings; /* scale() calls of this update, less its backward passes */
    gs_call earlier;
    double earlier_scale;
    bool stays_put; /* the term has kept its size through a change of the scale */
} state;

typedef struct {
    double term, gradients, scale;
    bool by_hand, by_library;
} evidence;

static void see_addition(context *now, state *own, const gs_call *addition)
{
    const gradients *of = now->gradients;
    double scale = of->held.scale, term = addition->addition.term;
    if (of->held.unsure || of->held.passes == 0 || of->held.carrying != CARRIES_SCALE ||
        !(scale >= LEAST_TELLING_SCALE) || !(term > 0))
        return;
    double change = fabs(log(scale / own->earlier_scale));
    if (own->earlier.site == addition->site && change > 0)
        own->stays_put = fabs(log(term / own->earlier.addition.term)) < change / 4;
    own->earlier = *addition;
    own->earlier_scale = scale;
    if (term < LARGEST_PLAIN_TERM * addition->addition.gradients / scale) {
        own->addition = *addition;
        own->scale = scale;
    }
}

static void see_step(context *now, const state *own, const gs_call *step)
{
    const gradients *of = now->gradients;
    if (own->addition.kind == GS_CALL_NONE || of->held.carrying != CARRIES_DIVIDED || (step->flags & GS_SKIPPED))
        return;
    bool by_hand = of->held.last_flags & GS_BY_HAND;
    if ((now->loop->reads_scale || by_hand || own->scalings > 0) && !own->stays_put) {
        leave_unjudged(now,
                       "A small term was added to scaled gradients. The script knows the scale and may have "
                       "multiplied the term by it, so that was not judged. Add it after the unscale, and it can be.");
        return;
    }
    *(evidence *)raise_on(now, &own->addition)->evidence =
        (evidence){own->addition.addition.term, own->addition.addition.gradients / own->scale, own->scale, by_hand,
                   loop_scaled_by_library(now->loop, of)};
}

static void on_call(context *now, const gs_call *call)
{
    state *own = now->state;
    own->scalings += (call->kind == GS_CALL_SCALE) - (call->kind == GS_CALL_BACKWARD && !(call->flags & GS_SAME_CALL));
    if (call->kind == GS_CALL_ADDITION && now->gradients) {
        see_addition(now, own, call);
    } else if (call->kind == GS_CALL_STEP && now->gradients &&
               (own->addition.kind == GS_CALL_NONE || own->addition.optimizer == call->optimizer)) {
        see_step(now, own, call);
        own->addition.kind = GS_CALL_NONE;
        own->scalings = 0;
    }
}

static void describe_addition(const finding *found, description *out)
{
    const evidence *seen = found->evidence;
    text_add(&out->headline, "on the updates that were checked, from step %lld",
             trainer_step_of(found, found->first_step));
    say(out, "Damage",
        "The term has a norm of %s, beside true gradients of %s. The unscale then divided it by %s, which leaves %s.",
        spell_number(seen->term).s, spell_number(seen->gradients).s, spell_scale(seen->scale).s,
        spell_number(seen->term / seen->scale).s);
    if (seen->by_library && observer_of(out, found)->loop.trainer != ACCELERATE_LIBRARY)
        text_add(&out->fix, "Make the edit in the hook that the trainer calls just before the optimizer's step.");
    else
        advise_unscale_first(out, found, seen->by_hand ? "Put" : "Call",
                             seen->by_hand      ? "the division by the scale"
                             : seen->by_library ? "accelerator.unscale_gradients(), and no clip that unscales again,"
                                                : "scaler.unscale_(optimizer)");
}

const rule edit_before_unscale = {
    .id = "edit-before-unscale",
    .severity = SEVERITY_WARNING,
    .group = GROUP_ORDER,
    .summary = "A term of fixed size was added to gradients that still carried the loss scale",
    .harm = "Noise, weight decay or a penalty is then divided by the scale, and all but vanishes.",
    .quiet_on = "An all-reduce by hand; gradient surgery; a term that is multiplied by the scale.",
    .fix = "Call scaler.unscale_(optimizer) before adding to the gradients.",
    .state_size = sizeof(state),
    .evidence_size = sizeof(evidence),
    .calls = CALL(SCALE) | CALL(BACKWARD) | CALL(ADDITION) | CALL(STEP),
    .on_call = on_call,
    .describe = describe_addition,
};
