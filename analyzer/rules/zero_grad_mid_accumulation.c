/* A backward pass that is cleared before any step is discarded. That is a fault if the next step shows three things:
 *
 * 1. The pass was this optimizer's own, and not made for another whose model it runs through.
 * 2. It was meant for that step, and the script had no other use for it.
 * 3. The loop discards as a rule, and has not just given up one bad batch. */
#include "analyzer/rules/uneven_accumulation.h"

/* A script may give up a whole batch on purpose, after a spike of its loss or a lack of memory. A mistake recurs on
 * every update, so in a loop that has had complete updates it takes this many in a row. */
enum { DISCARDS_IN_A_ROW = 3 };

/* It may also be the first batches that it gives up. A complete update clears it if it has discarded less often than
 * this. */
enum { OPENING_DISCARDS = 10 };

/* The passes that were cleared from one optimizer's gradients since its last step. */
typedef struct {
    int count, count_before;
    gs_call zero;
    pass last;
    uint64_t last_number;
    bool inspected;
    bool after_forward; /* so the group may be given up because of that forward pass's loss */
} discarded_passes;

typedef struct {
    int optimizer;
    discarded_passes lost[2]; /* of the passes that reached only this optimizer, and of the others */
    gs_call last_kept;        /* of kind NONE until a step has had gradients */
    int last_size;            /* the passes of that step */
    int zero_site;
    finding *opening;
    bool is_sporadic, has_lost_another_loss;
    int streak;                 /* of updates before which passes were lost */
    int64_t complete, deprived; /* updates */
} optimizer_history;

typedef struct {
    optimizer_history histories[LOOP_OPTIMIZERS]; /* by slot */
    uint64_t last_blamed;                         /* pass */
} state;

typedef struct {
    int64_t lost, kept;
    int pass_site;
    bool is_short_group; /* that came before a full one */
    bool between_steps;  /* of two optimizers that share the pass */
} evidence;

static optimizer_history *history_of(state *own, const gradients *of)
{
    optimizer_history *found = &own->histories[of->slot];
    if (found->optimizer != of->id)
        *found = (optimizer_history){.optimizer = of->id};
    return found;
}

static const pass *last_kept(const context *now)
{
    return loop_last_unused(now->loop, now->gradients);
}

static void add_discarded(discarded_passes *lost, const pass *each, uint64_t number, const gs_call *zero)
{
    /* Of a pass that another optimizer has used, it matters only that there was one. */
    if (each->used_by && lost->count > 0 && !lost->last.used_by)
        return;
    if (lost->last.used_by)
        lost->count = lost->count_before = 0;
    lost->inspected = each->inspected && (lost->inspected || lost->count == 0);
    lost->count++;
    lost->zero = *zero;
    lost->last = *each;
    lost->last_number = number;
}

static void see_zero(context *now, optimizer_history *history, const gs_call *zero)
{
    const gradients *of = now->gradients;
    history->zero_site = zero->site;
    const pass *latest = loop_pass(now->loop, now->loop->pass_count);
    bool follows_an_exception = latest && (latest->call.flags & GS_FAILED);
    if (of->held.unsure || follows_an_exception || (zero->flags & (GS_PARTIAL | GS_NONFINITE)))
        return;
    uint64_t number = 0;
    for (const pass *each; (each = loop_next_pass(now->loop, of, &number));) {
        discarded_passes *lost = &history->lost[each->reached != 1u << of->slot];
        if (each->call.flags & GS_NONFINITE)
            continue;
        if (!lost->after_forward)
            lost->count_before = lost->count;
        lost->after_forward = now->loop->forward_pending;
        add_discarded(lost, each, number - 1, zero);
    }
}

/* 1. A generator's pass also reaches the critic, which rightly clears it. A pass that reached several optimizers is
 * this one's if it is the loss that this one steps on, or if no other has a claim to it. */
static bool was_its_own(const context *now, const state *own, const discarded_passes *lost, bool failed)
{
    const gradients *of = now->gradients;
    const pass *kept = last_kept(now), *since = loop_pass(now->loop, lost->last_number);
    const pass *last = since ? since : &lost->last;
    uint32_t others = last->reached & ~(1u << of->slot);
    if (!others)
        return true;
    if (kept)
        return !last->used_by &&
               (is_same_loss(&last->call, &kept->call) || (kept->reached == last->reached && !last->holders));
    for (int slot = 0; slot < now->loop->optimizer_count; slot++) {
        const optimizer_history *other = &own->histories[slot];
        if ((others & (1u << slot)) && is_same_loss(&other->last_kept, &last->call))
            return lost->last.used_by && other->zero_site == lost->zero.site &&
                   lost->last_number == now->loop->pass_count;
    }
    return !last->used_by && (failed || of->steps > 0 || !last->holders);
}

/* 2. A pass has had its use if it moved the weights, or if the script read its gradients. Even so, one that has the
 * line and the weight of a microbatch was meant to be added up. */
static bool was_meant_for_the_step(const context *now, const optimizer_history *history,
                                   const discarded_passes *cleared, bool failed)
{
    const gradients *of = now->gradients;
    const pass *kept = last_kept(now);
    bool inspected = cleared->inspected;
    if (!kept) /* after a look at them, clearing is one way to skip a bad batch */
        return of->held.leftovers == 0 && (!inspected || failed || history->last_kept.kind == GS_CALL_NONE);
    const gs_call *lost = &cleared->last.call;
    if (fabs(lost->backward.weights - kept->call.backward.weights) > 0)
        return false; /* they moved the weights, as in SAM */
    bool same_line = lost->site == kept->call.site, is_a_share = lost->backward.weight < 1;
    if (inspected)
        return same_line && is_a_share && nearly(lost->backward.weight * (cleared->count + of->held.passes), 1);
    if (of->steps == 0) /* a dry run, or a search for the batch size */
        return same_line && is_a_share;
    /* A layer's backward hook may have been all that another line's pass was for, as in K-FAC. */
    return same_line || (!(lost->flags & GS_OPAQUE) && (lost->scaler != GS_NONE || (lost->flags & GS_MEAN)));
}

static bool keeps_a_full_group(const context *now)
{
    const pass *kept = last_kept(now);
    int passes = now->gradients->held.passes;
    return kept && passes > 1 && nearly(kept->call.backward.weight * passes, 1);
}

/* Whole updates were lost, or the batch was done again in smaller pieces. */
static bool may_be_a_skipped_batch(const context *now, const discarded_passes *lost)
{
    const pass *kept = last_kept(now);
    if (!kept)
        return true;
    const gs_call *last = &lost->last.call;
    double weight = last->backward.weight, total = weight * lost->count;
    if (keeps_a_full_group(now) && !nearly(weight, kept->call.backward.weight))
        return true;
    bool is_a_part = total < 1 && !nearly(total, 1) && (last->flags & GS_MEAN);
    return last->site == kept->call.site && lost->count % now->gradients->held.passes == 0 && !is_a_part;
}

/* A search for the learning rate may end on a pass that it does not use. */
static bool is_a_one_off(const context *now, optimizer_history *history, const discarded_passes *lost)
{
    const pass *kept = last_kept(now);
    if (!kept || kept->call.site == lost->last.call.site || history->has_lost_another_loss)
        return false;
    history->has_lost_another_loss = true;
    return true;
}

static finding *raise_discard(context *now, const discarded_passes *lost, const gs_call *call)
{
    finding *found = raise_on(now, &lost->zero);
    evidence *seen = found->evidence;
    int kept = now->gradients->held.passes;
    *seen = (evidence){seen->lost + lost->count, seen->kept + kept, lost->last.call.site,
                       lost->count < kept && keeps_a_full_group(now), lost->last.used_by != 0};
    attach_error(now, found, call);
    return found;
}

/* 3. A group of one microbatch, as at the end of an epoch, is complete even in a faulty loop. */
static bool loses_as_a_rule(const optimizer_history *history)
{
    return history->complete == 0 || (!history->is_sporadic && history->streak == DISCARDS_IN_A_ROW) ||
           (history->deprived >= OPENING_DISCARDS && history->deprived > 2 * history->complete);
}

/* Too few microbatches for a group, between two complete updates. */
static bool is_an_epochs_leftover(const context *now, const optimizer_history *history, const discarded_passes *lost)
{
    const pass *kept = last_kept(now);
    return kept && history->complete > 0 && history->streak == 0 && is_same_loss(&lost->last.call, &kept->call) &&
           lost->count < history->last_size && now->gradients->held.passes >= history->last_size;
}

static void judge(context *now, state *own, optimizer_history *history, const discarded_passes *lost,
                  const gs_call *call)
{
    if (is_an_epochs_leftover(now, history, lost)) {
        uneven_raise_leftover(now, &lost->zero, lost->count, history->last_size);
        history->streak++;
        return;
    }
    history->streak += history->streak < DISCARDS_IN_A_ROW;
    history->deprived++;
    bool recurs = loses_as_a_rule(history);
    bool excusable = !(call->flags & GS_FAILED) &&
                     (may_be_a_skipped_batch(now, lost) || (!recurs && is_a_one_off(now, history, lost)));
    if ((excusable && !recurs) || own->last_blamed == lost->last_number)
        return;
    own->last_blamed = lost->last_number;
    finding *found = raise_discard(now, lost, call);
    found->tentative = excusable && history->complete == 0 && found->count < OPENING_DISCARDS;
    history->opening = found;
}

/* That says nothing of the gradients. */
static bool is_refused_for_lack_of_update(const gradients *of, const gs_call *call)
{
    return (call->flags & GS_FAILED) &&
           (call->kind == GS_CALL_UNSCALE ? of->awaiting != GS_CALL_UPDATE : of->awaiting == GS_CALL_STEP);
}

static void see_use(context *now, state *own, optimizer_history *history, const gs_call *call)
{
    const gradients *of = now->gradients;
    const pass *kept = last_kept(now);
    bool failed = call->flags & GS_FAILED;
    const discarded_passes *lost = &history->lost[history->lost[0].count == 0];
    if (lost->count > 0 && was_its_own(now, own, lost, failed)) {
        if (!of->held.unsure && !is_refused_for_lack_of_update(of, call) &&
            was_meant_for_the_step(now, history, lost, failed))
            judge(now, own, history, lost, call);
    } else if (kept) {
        if (history->opening && history->opening->tentative)
            history->opening->withdrawn = true;
        history->complete++;
        history->is_sporadic |= history->streak > 0;
        history->streak = 0;
    }
    history->lost[0] = history->lost[1] = (discarded_passes){0};
    if (kept) {
        history->last_kept = kept->call;
        history->last_size = of->held.passes;
    }
}

static void see_other_call(const context *now, discarded_passes *lost, const gs_call *call)
{
    if (call->kind == GS_CALL_READ) {
        lost->inspected |= !now->gradients && lost->last_number == now->loop->pass_count;
        return;
    }
    if (lost->after_forward && call->kind == GS_CALL_FORWARD)
        lost->count = lost->count_before;
    lost->after_forward = false;
}

/* An edit that is no multiple and no clamp may put back what the script copied before it cleared the gradients, or
 * what its backward hooks took, as Opacus does with those of single samples. */
static void see_edit(optimizer_history *history, const gs_call *edit)
{
    for (int i = 0; i < 2 && edit->detail == GS_EDIT_OTHER; i++) {
        if (history->lost[i].inspected || (history->lost[i].last.call.flags & GS_OPAQUE))
            history->lost[i] = (discarded_passes){0};
    }
}

static void on_call(context *now, const gs_call *call)
{
    state *own = now->state;
    if (call->kind == GS_CALL_FORWARD || call->kind == GS_CALL_BACKWARD || call->kind == GS_CALL_READ) {
        for (int slot = 0; slot < now->loop->optimizer_count; slot++) {
            see_other_call(now, &own->histories[slot].lost[0], call);
            see_other_call(now, &own->histories[slot].lost[1], call);
        }
    } else if (now->gradients && call->kind == GS_CALL_EDIT) {
        see_edit(history_of(own, now->gradients), call);
    } else if (now->gradients && call->kind == GS_CALL_ZERO) {
        see_zero(now, history_of(own, now->gradients), call);
    } else if (now->gradients && call_uses_gradients(call)) {
        see_use(now, own, history_of(own, now->gradients), call);
    }
}

static void describe_discard(const finding *found, description *out)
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
    text_add(&out->fix, "Move %s to just after the %s, so that gradients are cleared once per update.",
             spell_line(found, found->culprit.site).s, seen->between_steps ? "last optimizer's step" : "step");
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
    .calls = CALL(FORWARD) | CALL(BACKWARD) | CALL(READ) | CALL(EDIT) | CALL(ZERO) | CALL(STEP) | CALL(CLOSURE) |
             CALL(UNSCALE) | CALL(SCALER_STEP),
    .on_call = on_call,
    .describe = describe_discard,
};
