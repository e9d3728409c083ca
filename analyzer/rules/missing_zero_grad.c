#include "analyzer/engine/rule.h"

/* A pass that another optimizer has stepped on is a leftover only if the pass after it is this optimizer's alone,
 * which is known at the next backward pass. A shared trunk rightly sums passes that each head steps on.
 * A library makes all its passes on one line; there two losses differ in the optimizers that they reach. */
typedef struct {
    gs_call foreign, own;
    uint64_t own_number; /* 0 if there is no such pair */
    int64_t used_at;     /* the step that used both, plus 1 */
} suspicion;

typedef struct {
    suspicion open, proved;
    bool has_lost_weights; /* they keep their last gradients, which go into no model */
} state;

typedef struct {
    bool is_foreign, partly, by_hand, is_unscaled_again;
    int foreign_site;
    int64_t most_passes;
    double first_norm, last_norm;
} evidence;

static void raise_foreign(context *now, const suspicion *pair, int64_t step)
{
    *(evidence *)raise_on_step(now, &pair->own, step)->evidence =
        (evidence){.is_foreign = true, .foreign_site = pair->foreign.site};
}

static void settle_foreign(context *now, state *own)
{
    const pass *later = loop_pass(now->loop, own->open.own_number);
    uint32_t alone = 1u << now->gradients->slot;
    bool is_other_loss = !is_same_loss(&own->open.foreign, &own->open.own) || (later && later->reached == alone);
    if (later && later->used_by == alone && is_other_loss) {
        raise_foreign(now, &own->open, own->open.used_at - 1);
        own->proved = own->open;
    }
    own->open = (suspicion){0};
}

static void see_backward(context *now, state *own, const gs_call *call)
{
    if (own->open.used_at)
        settle_foreign(now, own);
    const pass *before = loop_last_unused(now->loop, now->gradients);
    if (before && before->used_by)
        own->open = (suspicion){before->call, *call, now->loop->pass_count + !(call->flags & GS_SAME_CALL), 0};
}

/* Where both passes are made on one line, only the next one can tell. */
static bool is_proved_pair(const state *own)
{
    return own->proved.used_at && is_same_loss(&own->open.foreign, &own->proved.foreign) &&
           is_same_loss(&own->open.own, &own->proved.own) && !is_same_loss(&own->open.foreign, &own->open.own);
}

static void see_use(context *now, state *own, const gs_call *call)
{
    const gradients *of = now->gradients;
    uint64_t number = 0;
    const pass *first = of->held.unsure ? NULL : loop_next_pass(now->loop, of, &number);
    if (call->flags & GS_FROZEN) /* autograd cannot have added to them: a hook writes them, as for an offloaded copy */
        return;
    if (own->has_lost_weights && of->held.partly_cleared)
        return;
    if (first && of->held.leftovers > 0 && own->proved.used_at && is_same_loss(&first->call, &own->proved.foreign)) {
        raise_foreign(now, &own->proved, now->step); /* its one remedy serves for both */
    } else if (first && of->held.leftovers > 0) {
        finding *found = raise_on(now, &first->call);
        evidence *seen = found->evidence;
        seen->partly = of->held.partly_cleared;
        seen->by_hand = first->call.flags & GS_BY_HAND;
        seen->is_unscaled_again = of->scaler != GS_NONE && now->record->scale > 1 && !seen->by_hand;
        if (of->held.leftovers + of->held.passes > seen->most_passes)
            seen->most_passes = of->held.leftovers + of->held.passes;
        if (call->kind == GS_CALL_STEP && call->step.norm > 0) {
            seen->first_norm = seen->first_norm > 0 ? seen->first_norm : of->last_step.step.norm;
            seen->last_norm = call->step.norm;
        }
        attach_error(now, found, call);
    } else if (first && own->open.own_number && is_proved_pair(own)) {
        raise_foreign(now, &own->open, now->step);
        own->open = (suspicion){0};
    } else if (first && own->open.own_number) {
        own->open.used_at = now->step + 1;
    }
}

/* A loop that drops overflows itself never comes to a step again. */
static bool finds_an_overflow_again(const gradients *of, const gs_call *call)
{
    return call->kind == GS_CALL_UNSCALE && (call->flags & GS_NONFINITE) && !(call->flags & GS_OVERLAP) &&
           of->held.leftovers > 0;
}

static void on_call(context *now, const gs_call *call)
{
    state *own = now->state;
    if (call->kind == GS_CALL_BACKWARD)
        see_backward(now, own, call);
    else if (call->kind == GS_CALL_STRAY_LAYER)
        own->has_lost_weights = true;
    else if (call->kind == GS_CALL_ZERO && !own->open.used_at)
        own->open.own_number = 0;
    else if (call_uses_gradients(call) || finds_an_overflow_again(now->gradients, call))
        see_use(now, own, call);
}

static void describe_leak(const finding *found, description *out)
{
    const evidence *seen = found->evidence;
    word line = spell_line(found, found->culprit.site);
    if (seen->is_foreign) {
        say(out, "Why",
            "The backward pass at %s was made for another optimizer, but reaches these parameters too, and "
            "what it left in them went into their next update.",
            spell_line(found, seen->foreign_site).s);
        text_add(&out->fix, "Clear this optimizer's gradients after that pass, just before %s.",
                 seen->foreign_site == found->culprit.site ? "its own" : line.s);
        return;
    }
    say(out, "Why", "%s between the last update and this backward pass.",
        seen->partly ? "Only some of the optimizer's gradients were cleared" : "Nothing cleared the gradients");
    text *damage =
        say(out, "Damage", "One update held the gradients of %s.", spell_count(seen->most_passes, "backward pass").s);
    if (seen->is_unscaled_again)
        text_add(damage,
                 " Each unscale shrinks the old ones, but once they hold an overflow, no update is applied again.");
    else if (seen->last_norm > seen->first_norm && !nearly(seen->last_norm, seen->first_norm))
        text_add(damage, " The norm that the optimizer got grew from %s to %s.", spell_number(seen->first_norm).s,
                 spell_number(seen->last_norm).s);
    if (is_in_c(found))
        text_add(&out->fix, "Clear the gradients after every step, applied or skipped.");
    else if (seen->by_hand)
        text_add(&out->fix, "%s If the optimizer holds fp32 copies of the weights, call model.zero_grad() too.",
                 found->rule->fix);
    else if (seen->partly)
        text_add(&out->fix,
                 "Call zero_grad() on the optimizer that is stepped, after every step, applied or skipped. That "
                 "of another optimizer, or of a part of the model, clears only its own parameters.");
}

const rule missing_zero_grad = {
    .id = "missing-zero-grad",
    .severity = SEVERITY_ERROR,
    .group = GROUP_ACCUMULATION,
    .summary = "Old gradients leaked into an update",
    .harm = "Each update repeats those before it. Under a scaler the first routine overflow stays in the gradients "
            "for good, and every later update is skipped.",
    .quiet_on = "Zeroing after the next forward pass, as Lightning does; model.zero_grad(); p.grad = None.",
    .fix = "Call optimizer.zero_grad() after every step, applied or skipped.",
    .scope = PER_OPTIMIZER,
    .state_size = sizeof(state),
    .evidence_size = sizeof(evidence),
    .updates_in_order = 2,
    .calls = CALL(BACKWARD) | CALL(ZERO) | CALL(STEP) | CALL(CLOSURE) | CALL(UNSCALE) | CALL(SCALER_STEP) |
             CALL(STRAY_LAYER),
    .on_call = on_call,
    .describe = describe_leak,
};
