/* Passes that are thrown away are judged at the next step, which shows whether they were meant to be part of it. */
#include "analyzer/engine/rule.h"

/* A script may give up a whole batch on purpose, after a spike of its loss or a lack of memory. A mistake recurs on
 * every update, so in a loop that has had complete updates it takes this many in a row. */
enum { LOSSES_IN_A_ROW = 3 };

typedef struct {
    bool has_kept_all, is_sporadic;
    int streak; /* of updates before which passes were lost */
} habit;

typedef struct {
    habit habits[LOOP_OPTIMIZERS]; /* by slot */
    int count;
    gs_call zero, pass;
    uint64_t last_number;
    uint32_t reached;
    bool inspected;
    bool after_forward; /* so the group may be given up because of that forward pass's loss */
    int count_before;
    bool has_used_gradients;
} state;

typedef struct {
    int64_t lost, kept;
    int pass_site;
    bool is_short_group; /* that came before a full one */
} evidence;

static void see_zero(context *now, state *own, const gs_call *zero)
{
    const gradients *of = now->gradients;
    if (of->held.unsure || (zero->flags & (GS_PARTIAL | GS_NONFINITE)))
        return;
    uint64_t number = 0;
    int before = own->count;
    for (const pass *each; (each = loop_next_pass(now->loop, of, &number));) {
        if (each->used_by || each->holders != 1u << of->slot || (each->call.flags & GS_NONFINITE))
            continue;
        own->inspected = each->inspected && (own->inspected || own->count == 0);
        own->count++;
        own->zero = *zero;
        own->pass = each->call;
        own->last_number = number - 1;
        own->reached = each->reached;
    }
    if (own->count > before) {
        own->count_before = before;
        own->after_forward = now->loop->forward_pending;
    }
}

static bool was_meant_for_the_step(const context *now, const state *own, bool failed)
{
    const gradients *of = now->gradients;
    const pass *kept = of->held.passes > 0 ? loop_pass(now->loop, of->held.last_pass) : NULL;
    if (!kept) /* after a look at them, clearing is one way to skip a bad batch */
        return of->held.leftovers == 0 && (!own->inspected || failed || !own->has_used_gradients);
    const gs_call *lost = &own->pass;
    if (fabs(lost->backward.weights - kept->call.backward.weights) > 0)
        return false; /* they moved the weights, as in SAM */
    bool same_line = lost->site == kept->call.site, is_a_share = lost->backward.weight < 1;
    if (own->inspected)
        return same_line && is_a_share && nearly(lost->backward.weight * (own->count + of->held.passes), 1);
    if (of->steps == 0) /* a dry run, or a search for the batch size */
        return same_line && is_a_share;
    return same_line || lost->scaler != GS_NONE || (lost->flags & GS_MEAN);
}

static bool keeps_a_full_group(const context *now)
{
    const gradients *of = now->gradients;
    const pass *kept = of->held.passes > 1 ? loop_pass(now->loop, of->held.last_pass) : NULL;
    return kept && nearly(kept->call.backward.weight * of->held.passes, 1);
}

/* Whole updates were lost, or the batch was done again in smaller pieces. */
static bool may_be_a_skipped_batch(const context *now, const state *own)
{
    const gradients *of = now->gradients;
    const pass *kept = of->held.passes > 0 ? loop_pass(now->loop, of->held.last_pass) : NULL;
    if (!kept)
        return true;
    double weight = own->pass.backward.weight, total = weight * own->count;
    if (keeps_a_full_group(now) && !nearly(weight, kept->call.backward.weight))
        return true;
    bool is_a_part = total < 1 && !nearly(total, 1) && (own->pass.flags & GS_MEAN);
    return own->pass.site == kept->call.site && own->count % of->held.passes == 0 && !is_a_part;
}

static void raise_loss(context *now, const state *own, const gs_call *call)
{
    finding *found = raise_on(now, &own->zero);
    evidence *seen = found->evidence;
    int kept = now->gradients->held.passes;
    *seen = (evidence){seen->lost + own->count, seen->kept + kept, own->pass.site,
                       own->count < kept && keeps_a_full_group(now)};
    attach_error(now, found, call);
}

static void see_use(context *now, state *own, const gs_call *call)
{
    const gradients *of = now->gradients;
    habit *usual = &own->habits[of->slot];
    bool failed = call->flags & GS_FAILED;
    if (own->count > 0 && (own->reached & (1u << of->slot))) {
        if (!of->held.unsure && was_meant_for_the_step(now, own, failed)) {
            usual->streak += usual->streak < LOSSES_IN_A_ROW;
            bool recurs = !usual->has_kept_all || (!usual->is_sporadic && usual->streak == LOSSES_IN_A_ROW);
            if (failed || recurs || !may_be_a_skipped_batch(now, own))
                raise_loss(now, own, call);
        }
        own->count = 0;
    } else if (of->held.passes > 0) {
        *usual = (habit){.has_kept_all = true, .is_sporadic = usual->is_sporadic || usual->streak > 0};
    }
    own->has_used_gradients |= of->held.passes > 0;
}

static void on_call(context *now, const gs_call *call)
{
    state *own = now->state;
    if (call->kind == GS_CALL_FORWARD || call->kind == GS_CALL_BACKWARD) {
        if (own->after_forward && call->kind == GS_CALL_FORWARD && own->count > 0)
            own->count = own->count_before;
        own->after_forward = false;
    } else if (call->kind == GS_CALL_READ) {
        own->inspected |= !now->gradients && own->last_number == now->loop->pass_count;
    } else if (now->gradients && call->kind == GS_CALL_ZERO) {
        see_zero(now, own, call);
    } else if (now->gradients && call_uses_gradients(call)) {
        see_use(now, own, call);
    }
}

static void describe_loss(const finding *found, description *out)
{
    const evidence *seen = found->evidence;
    text *damage = say(out, "Damage", "%s at %s never reached the optimizer",
                       spell_count(seen->lost, "backward pass").s, spell_line(found, seen->pass_site).s);
    if (seen->is_short_group) {
        text_add(damage, ": a short group was cleared without a step.");
        text_add(&out->fix, "Step on the short group before %s, or leave its batches out.",
                 spell_line(found, found->culprit.site).s);
        return;
    }
    if (seen->kept > 0)
        text_add(damage, "; those updates kept only %s of their %s", spell_number((double)seen->kept).s,
                 spell_count(seen->kept + seen->lost, "microbatch").s);
    text_add(damage, ".");
    text_add(&out->fix, "Move %s to just after the step, so that gradients are cleared once per update.",
             spell_line(found, found->culprit.site).s);
}

const rule zero_grad_mid_accumulation = {
    .id = "zero-grad-mid-accumulation",
    .severity = SEVERITY_ERROR,
    .group = GROUP_ACCUMULATION,
    .summary = "The gradients of a backward pass were thrown away unused",
    .harm = "The update sees only its last microbatch, with that microbatch's small weight, and the rest of the data "
            "and of the computing is wasted.",
    .quiet_on =
        "A pass that another optimizer or the script itself used (a GAN, SAM, a gradient with respect to the "
        "input); an overflow that is given up; a whole batch that is skipped now and then; a dry run before training.",
    .fix = "Clear the gradients once per update, after the step.",
    .explained_by = (const char *const[]){"closure-unsupported", NULL},
    .redundant_if_explained = true,
    .state_size = sizeof(state),
    .evidence_size = sizeof(evidence),
    .updates_in_order = 1,
    .calls = CALL(FORWARD) | CALL(BACKWARD) | CALL(READ) | CALL(ZERO) | CALL(STEP) | CALL(CLOSURE) | CALL(UNSCALE) |
             CALL(SCALER_STEP),
    .on_call = on_call,
    .describe = describe_loss,
};
