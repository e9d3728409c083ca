#include "analyzer/engine/rule.h"

enum { STEPS_TO_ALERT = 10 }; /* a loop may begin with a step, to silence a scheduler's warning */

typedef struct {
    bool had_gradients, found_none;
    int steps_in_vain; /* in a row, each after a pass that reached no optimizer at all */
    finding *raised;
} state;

typedef struct {
    bool saw_backward, was_replaced, had_gradients;
} evidence;

static finding *raise_step(const context *now, const gs_call *call, int64_t step)
{
    finding *found = raise_on_step(now, call, step);
    const pass *last = loop_pass(now->loop, now->loop->pass_count);
    evidence *seen = found->evidence;
    seen->saw_backward = last && !last->used_by;
    seen->had_gradients = now->gradients->passes > 0;
    return found;
}

/* As when the model is replaced by a copy in mid-run, or the optimizer was given another's model. Gradients that were
 * zeroed in place, or left over, keep PyTorch quiet. */
static bool is_in_vain(const context *now, const gs_call *step)
{
    const pass *last = loop_pass(now->loop, now->loop->pass_count);
    return last && last->reached == 0 && !now->gradients->held.unsure && now->gradients->held.passes == 0 &&
           (step->step.norm == 0 || loop_pass_went_astray(now->loop, now->gradients)) &&
           !(step->flags & (GS_FROZEN | GS_FAILED));
}

static void see_step_in_vain(context *now, state *own, const gs_call *step)
{
    if (own->steps_in_vain == STEPS_TO_ALERT) {
        raise_step(now, step, now->step);
    } else if (++own->steps_in_vain == STEPS_TO_ALERT) {
        for (int ago = STEPS_TO_ALERT - 1; ago >= 0; ago--)
            raise_step(now, step, now->step - ago);
    }
}

static void on_call(context *now, const gs_call *call)
{
    state *own = now->state;
    const pass *last = loop_pass(now->loop, now->loop->pass_count);
    bool empty = (call->flags & GS_EMPTY) && !now->gradients->held.unsure;
    if (call->kind == GS_CALL_BACKWARD || call->kind == GS_CALL_EDIT) {
        own->had_gradients = true;
        if (own->raised && own->raised->tentative)
            own->raised->withdrawn = true;
    } else if (call->kind == GS_CALL_STRAY_LAYER) {
        finding *found = raise_at(now, &(place){.layer = process_layer(now->process, call->detail)});
        ((evidence *)found->evidence)->was_replaced = true;
        rest_on(found, "That this layer is meant to learn. If not, freeze it with requires_grad_(False).");
    } else if (call->kind == GS_CALL_UNSCALE) {
        own->found_none = empty && !(call->flags & GS_FAILED);
    } else if (call->kind == GS_CALL_SCALER_STEP && (call->flags & GS_FAILED) && own->found_none) {
        attach_error(now, raise_step(now, call, now->step), call);
    } else if (call->kind == GS_CALL_STEP && empty && !own->had_gradients && last &&
               (last->reached == 0 || ((call->flags & GS_IN_SCALER) && !(call->flags & GS_FROZEN)))) {
        own->raised = raise_step(now, call, now->step);
        /* Parameters that are all frozen may be so for any length of time. */
        own->raised->tentative = own->raised->count < STEPS_TO_ALERT || (call->flags & GS_FROZEN);
    } else if (call->kind == GS_CALL_STEP && is_in_vain(now, call)) {
        see_step_in_vain(now, own, call);
    } else if (call->kind == GS_CALL_STEP && (now->gradients->held.passes > 0 || call->step.norm != 0)) {
        own->steps_in_vain = 0;
    }
}

static void describe_absence(const finding *found, description *out)
{
    const evidence *seen = found->evidence;
    if (seen->was_replaced) {
        say_since(out, found, found->first_step == 0);
        say(out, "Why",
            "The optimizer holds weights that the model no longer has. This layer's were put in after the optimizer "
            "was built: they get gradients, and never learn. It is the last such layer, and earlier ones may be the "
            "same.");
        return;
    }
    if (seen->saw_backward && seen->had_gradients && found->count == 1) {
        say(out, "Why",
            "Earlier passes reached this optimizer's parameters, and this one reached none. Its loss may be a "
            "constant, as some losses return for a batch with nothing to score. Or the model has just been frozen or "
            "replaced.");
        text_add(&out->fix, "If the loss's grad_fn is None, go on to the next batch before backward. If the model was "
                            "replaced, build a new optimizer for it.");
        return;
    }
    if (seen->saw_backward) {
        say(out, "Why",
            "Backward ran, but reached none of this optimizer's parameters. They belong to another model "
            "or a copy, are frozen, or play no part in the loss, as behind a detach().");
        text_add(&out->fix,
                 "%s If it was, look for a detach(), a threshold or a copy between the model and the loss, after which "
                 "requires_grad_() only hides PyTorch's error.",
                 found->rule->fix);
        return;
    }
    say(out, "Why", "No backward pass has reached its parameters since they were last cleared.");
    text_add(&out->fix, "Step an optimizer only after a backward pass that gives it gradients.");
}

const rule no_gradients = {
    .id = "no-gradients",
    .severity = SEVERITY_ERROR,
    .group = GROUP_SET_UP,
    .summary = "Parameters that the optimizer holds got no gradient",
    .harm = "They learn nothing. Under a scaler PyTorch raises \"No inf checks were recorded for this optimizer\"; "
            "without one the run goes on in silence.",
    .quiet_on = "An optimizer whose parameters are unused by some batches, or frozen for a while or beside one that "
                "learns, while nothing raises.",
    .fix = "Build the optimizer last, from the parameters of the very model that runs: after any copy, wrapping, "
           "pruning or replacement of layers.",
    .explained_by = (const char *const[]){"zero-grad-mid-accumulation", NULL},
    .redundant_if_explained = true,
    .scope = PER_OPTIMIZER,
    .state_size = sizeof(state),
    .evidence_size = sizeof(evidence),
    .updates_in_order = 1,
    .calls = CALL(BACKWARD) | CALL(EDIT) | CALL(UNSCALE) | CALL(SCALER_STEP) | CALL(STEP) | CALL(STRAY_LAYER),
    .on_call = on_call,
    .describe = describe_absence,
};
