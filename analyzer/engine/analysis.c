#include "analyzer/engine/analysis.h"

#include "analyzer/engine/evidence.h"
#include "analyzer/engine/tally.h"
#include "analyzer/util/progress.h"

#include <stddef.h>
#include <stdlib.h>
#include <string.h>

static void add_rule(analysis *to, const rule *added)
{
    callee entry = {added, added->on_call, to->state_sizes[added->scope], added->scope};
    size_t unit = _Alignof(max_align_t);
    to->state_sizes[added->scope] += (added->state_size + unit - 1) / unit * unit;
    *LIST_PUSH(to->all_rules) = entry;
    warm_lines_add(&to->warm_lines, added->scope, entry.offset, added->state_size);
    for (int kind = 0; kind < GS_CALL_KINDS; kind++) {
        if (added->calls & GS_KIND_BIT(kind))
            *LIST_PUSH(to->callees[kind]) = entry;
    }
    if (added->on_tick)
        *LIST_PUSH(to->tick_rules) = entry;
    if (added->on_update)
        *LIST_PUSH(to->update_rules) = entry;
    if (added->on_layer_rows)
        *LIST_PUSH(to->layer_rules) = entry;
    if (added->on_round)
        *LIST_PUSH(to->round_rules) = entry;
}

analysis *analysis_new(attempt *of)
{
    analysis *made = allocate(1, sizeof *made);
    made->attempt = of;
    for (size_t i = 0; i < rule_count; i++)
        add_rule(made, rules[i]);
    return made;
}

static void free_observer(const analysis *in, observer *unused)
{
    for (size_t i = 0; i < in->all_rules.count; i++) {
        const callee *each = &in->all_rules.items[i];
        if (each->rule->free_state && unused->rule_states[0][each->scope])
            each->rule->free_state(unused->rule_states[0][each->scope] + each->offset);
    }
    for (int slot = 0; slot < STATE_SLOTS; slot++) {
        for (int scope = 0; scope < STATE_SCOPES; scope++)
            free(unused->rule_states[slot][scope]);
    }
    growth_free(&unused->growth);
    free(unused->tallies.items);
    free(unused->unjudged.items);
    free(unused->untraced.items);
    free(unused->lost_guards.items);
    free(unused->outputs.items);
    free(unused);
}

void analysis_free(analysis *unused)
{
    if (!unused)
        return;
    for (size_t i = 0; i < unused->observers.count; i++)
        free_observer(unused, unused->observers.items[i]);
    for (int kind = 0; kind < GS_CALL_KINDS; kind++)
        free(unused->callees[kind].items);
    findings_free(&unused->findings);
    void *lists[] = {unused->observers.items,    unused->ignored.items,     unused->tick_rules.items,
                     unused->update_rules.items, unused->layer_rules.items, unused->round_rules.items,
                     unused->all_rules.items,    unused->warm_lines.items,  unused};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        free(lists[i]);
}

static void reset_states(const analysis *in, observer *of, state_scope scope, int slot)
{
    if (of->rule_states[slot][scope])
        memset(of->rule_states[slot][scope], 0, in->state_sizes[scope]);
    else
        of->rule_states[slot][scope] = allocate(1, in->state_sizes[scope]);
}

static void add_new_observers(analysis *to)
{
    while (to->observers.count < to->attempt->processes.count) {
        observer *added = allocate(1, sizeof *added);
        added->process = to->attempt->processes.items[to->observers.count];
        reset_states(to, added, PER_PROCESS, 0);
        *LIST_PUSH(to->observers) = added;
    }
}

static gradients *gradients_named(const analysis *in, observer *of, int id)
{
    bool is_new = false;
    gradients *found = id == GS_NONE ? NULL : loop_gradients(&of->loop, id, &is_new);
    if (is_new)
        reset_states(in, of, PER_OPTIMIZER, found->slot);
    return found;
}

static scaler *scaler_in(const analysis *in, observer *of, int id)
{
    bool is_new = false;
    scaler *found = id == GS_NONE ? NULL : scalers_find(&of->scalers, id, &is_new);
    if (is_new)
        reset_states(in, of, PER_SCALER, found->slot);
    return found;
}

/* The rules' states in each scope; NULL where there is no optimizer or no scaler at hand. */
typedef struct {
    unsigned char *in[STATE_SCOPES];
} states;

static inline states states_at(const context *now, const observer *of)
{
    return (states){{[PER_PROCESS] = of->rule_states[0][PER_PROCESS],
                     [PER_OPTIMIZER] = now->gradients ? of->rule_states[now->gradients->slot][PER_OPTIMIZER] : NULL,
                     [PER_SCALER] = now->scaler ? of->rule_states[now->scaler->slot][PER_SCALER] : NULL}};
}

/* False if the rule has no state here. */
static inline bool turn_to(context *now, const states *own, const callee *next)
{
    if (!own->in[next->scope])
        return false;
    now->rule = next->rule;
    now->state = own->in[next->scope] + next->offset;
    return true;
}

static void forget_gradients(const analysis *in, observer *of)
{
    loop_forget(&of->loop);
    for (int slot = 0; slot < of->loop.optimizer_count; slot++)
        reset_states(in, of, PER_OPTIMIZER, slot);
}

static void show_call(context *now, observer *of, const gs_call *call)
{
    if (call->flags & GS_CUT_SHORT) { /* how far it got is unknown */
        forget_gradients(now->analysis, of);
        return;
    }
    gradients *held = gradients_named(now->analysis, of, call->optimizer);
    scaler *scale = scaler_in(now->analysis, of, call->scaler);
    now->gradients = held;
    now->scaler = scale;
    if (call->kind == GS_CALL_STEP && library_of_step(of->process, call) != NO_LIBRARY)
        of->loop.library = library_of_step(of->process, call);
    if (call->kind == GS_CALL_STEP && held && held->steps == 0) {
        const pass *last = loop_pass(&of->loop, of->loop.pass_count);
        of->loop.trainer = library_of_loop(of->process, last ? &last->call : NULL, call);
    }
    bool blind = of->loop.blind && loop_is_blind(&of->loop);
    const states own = states_at(now, of);
    const callee_list callees = now->analysis->callees[call->kind];
    for (size_t i = 0; i < callees.count; i++) {
        const callee *each = &callees.items[i];
        if (!(blind && each->rule->group <= GROUP_SET_UP) && turn_to(now, &own, each))
            each->on_call(now, call);
    }
    if (call->kind == GS_CALL_STEP && held && !blind)
        note_missing_evidence(now, call);
    loop_apply(&of->loop, held, call);
    if (scale)
        scaler_apply(scale, call);
    if (call->kind != GS_CALL_EDIT || !held || !held->held.predate_it)
        order_add(&of->order, call);
    tally_call(of, now->record, call);
}

static void show_tick(context *now, observer *of, scaler *scale, const tick *turn)
{
    now->scaler = scale;
    now->step = turn->step;
    scaler_begin_tick(scale, turn);
    const states own = states_at(now, of);
    for (size_t i = 0; i < now->analysis->tick_rules.count; i++) {
        if (turn_to(now, &own, &now->analysis->tick_rules.items[i]))
            now->rule->on_tick(now, turn);
    }
    tally_tick(of, now->record ? now->record->optimizer : 0, scale, turn);
    scaler_end_tick(scale, turn);
}

static void show_update(context *now, observer *of, int cause_rank)
{
    const record *update = now->record;
    scaler *scale = scaler_in(now->analysis, of, scaler_id_of(update));
    now->gradients = gradients_named(now->analysis, of, update->optimizer);

    /* The scaler's own scale, even if the loss carried it twice or not at all. */
    bool knows_own = update->scaler != GS_NONE && update->call_count > 0 && !isnan(scale->scale);
    tick whole[MOST_TICKS_OF_A_RECORD], own = {.step = update->step,
                                               .scale = knows_own ? scale->scale : update->scale,
                                               .skipped = update->skipped,
                                               .optimizer = update->optimizer,
                                               .is_hidden = is_hidden_from_scaler(update),
                                               .origin = now->cause,
                                               .origin_rank = cause_rank,
                                               .span = update->span,
                                               .scale_after = update->scale_after,
                                               .certainty = update->certainty};
    tally_update(of, update, own.scale);
    if (update->certainty.starts_afresh) {
        scaler_restart(scale);
        reset_states(now->analysis, of, PER_SCALER, scale->slot);
    }
    int count = scaler_gather(scale, now->gradients->slot, &own, whole);
    for (int i = 0; i < count; i++)
        show_tick(now, of, scale, &whole[i]);
    now->step = update->step;
    const states at_hand = states_at(now, of);
    for (size_t i = 0; i < now->analysis->update_rules.count; i++) {
        if (turn_to(now, &at_hand, &now->analysis->update_rules.items[i]))
            now->rule->on_update(now);
    }
}

static void write_orders(analysis *in, observer *of)
{
    for (size_t i = 0; i < in->findings.count; i++) {
        finding *each = in->findings.items[i];
        if (each->wants_order && each->process == of->process) {
            each->order.count = 0;
            order_describe(&of->order, of->process, each->rule->updates_in_order, &each->culprit, &each->order);
            each->wants_order = false;
        }
    }
    in->orders_wanted = false;
}

static void forget(const analysis *in, observer *of)
{
    forget_gradients(in, of);
    for (int slot = 0; slot < of->scalers.count; slot++) {
        scaler_forget(&of->scalers.scalers[slot]);
        reset_states(in, of, PER_SCALER, slot);
    }
}

static context context_for(analysis *in, observer *of, const record *next)
{
    return (context){.analysis = in,
                     .attempt = in->attempt,
                     .process = of->process,
                     .record = next,
                     .step = next ? next->step : 0,
                     .loop = &of->loop,
                     .growth = &of->growth};
}

/* A stage of a pipeline that has no loss hands its inf or NaN to the next, where it seems to come from outside. */
static bool is_born_in_an_early_stage(const record *update)
{
    bool lacks_loss = false, is_managed = false;
    for (const gs_call *each = update->calls; update->origin && each < update->calls + update->call_count; each++) {
        lacks_loss |= each->kind == GS_CALL_BACKWARD && isnan(each->backward.scale);
        is_managed |= each->kind == GS_CALL_STEP && library_manages(library_of_step(update->process, each));
    }
    return lacks_loss && is_managed && update->origin->phase != PHASE_BACKWARD;
}

static void show_record(analysis *in, const record *next, const record *cause)
{
    observer *of = in->observers.items[next->process->index];
    context now = context_for(in, of, next);
    now.cause = cause ? cause->origin : NULL;
    now.is_downstream = cause && cause != next && is_born_in_an_early_stage(cause);
    if (next->after_gap)
        forget(in, of);
    for (size_t i = 0; i < next->call_count; i++) {
        now.step = next->step - (i < next->trailing_calls && next->step > 0);
        show_call(&now, of, &next->calls[i]);
    }
    now.step = next->step;
    if (next->optimizer != GS_NONE)
        show_update(&now, of, cause ? cause->process->rank : next->process->rank);
    if (next->layer_row_count > 0) {
        tally_layers(of, next);
        growth_add(&of->growth, next);
        const states own = states_at(&now, of);
        for (size_t i = 0; i < in->layer_rules.count; i++) {
            if (turn_to(&now, &own, &in->layer_rules.items[i]))
                now.rule->on_layer_rows(&now);
        }
    }
    if (in->orders_wanted)
        write_orders(in, of);
}

/* An all-reduce gives every rank an overflow in backward; the earliest phase is where it began. */
static int vagueness(const origin *born)
{
    return 4 * (int)born->phase + (born->curable == 0 ? 0 : born->op ? 1 : 2);
}

void analysis_feed(analysis *into, const round_of_records *next)
{
    add_new_observers(into);
    const record *cause = NULL;
    for (size_t i = 0; i < next->count; i++) {
        record *each = next->records[i];
        loss_interpret(&into->observers.items[each->process->index]->losses, each);
        if (!each->origin || (cause && is_born_in_an_early_stage(cause)))
            continue;
        if (!cause || vagueness(each->origin) < vagueness(cause->origin))
            cause = each;
    }
    if (next->count > 1) {
        observer *lowest = into->observers.items[next->records[0]->process->index];
        context now = context_for(into, lowest, next->records[0]);
        const states own = states_at(&now, lowest);
        for (size_t i = 0; i < into->round_rules.count; i++) {
            if (turn_to(&now, &own, &into->round_rules.items[i]))
                now.rule->on_round(&now, next);
        }
    }
    for (size_t i = 0; i < next->count; i++) {
        warm_ahead(&into->warm_lines, into->observers.items, next, i);
        show_record(into, next->records[i], cause);
    }
}

void analysis_finish(analysis *ended)
{
    add_new_observers(ended);
    for (size_t i = 0; i < ended->observers.count; i++) {
        observer *of = ended->observers.items[i];
        context now = context_for(ended, of, NULL);
        for (int slot = 0; slot < of->scalers.count; slot++) {
            scaler *scale = &of->scalers.scalers[slot];
            if (scale->gathered)
                show_tick(&now, of, scale, &scale->pending);
            scale->gathered = 0;
        }
    }
    analysis_resolve(ended);
}

bool analysis_run(analysis *whole)
{
    round_of_records next;
    progress shown = {.what = "Reading step"};
    int status;
    while ((status = attempt_next(whole->attempt, READ_ALL, &next)) > 0) {
        analysis_feed(whole, &next);
        if (whole->after_round)
            whole->after_round(whole->listener, &next);
        progress_show(&shown, next.records[0]->step);
    }
    progress_end(&shown);
    if (status < 0)
        return false;
    analysis_finish(whole);
    if (analysis_saw_training(whole))
        return true;
    text why = {0};
    analysis_explain_no_training(whole, &why);
    complain("%s", text_of(&why));
    text_free(&why);
    return false;
}

void analysis_resolve(analysis *of)
{
    findings_resolve(&of->findings);
    for (size_t i = 0; i < of->findings.count; i++) {
        for (size_t j = 0; j < of->ignored.count; j++)
            of->findings.items[i]->shown &= of->findings.items[i]->rule != of->ignored.items[j];
    }
}
