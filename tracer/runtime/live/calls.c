#include "tracer/runtime/live/calls.h"

#include "tracer/runtime/live/probes.h"
#include "tracer/runtime/results.h"
#include "tracer/runtime/send/channel.h"

#include <time.h>

typedef struct {
    int id;
    bool open, managed;
    bool holds;    /* gradients that have not been zeroed */
    bool stale;    /* a backward pass has changed them since they were probed */
    bool consumed; /* a step has used them */
    bool checked;  /* probed since the script last had control */
} optimizer;

static struct {
    const gs_front_end *front;
    gs_replay *replay;
    optimizer optimizers[GS_MAX_OPTIMIZERS];
    int optimizer_count, scaler_count;
    int probing; /* the slot that the front end is reporting on */
    uint64_t scalings;
    int64_t began_ms;
} loop;

static int64_t elapsed_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    int64_t ms = (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
    if (loop.began_ms == 0)
        loop.began_ms = ms;
    return ms - loop.began_ms;
}

static void announce(int slot)
{
    GS_LATER(OPEN, .event = {.slot = slot, .call.optimizer = loop.optimizers[slot].id});
}

void gs_loop_start(const gs_front_end *front_end, gs_replay *replay)
{
    loop.front = front_end;
    loop.replay = replay;
    loop.began_ms = 0;
    for (int slot = 0; slot < GS_MAX_OPTIMIZERS; slot++) {
        loop.optimizers[slot].stale = loop.optimizers[slot].holds && !loop.optimizers[slot].consumed;
        if (loop.optimizers[slot].open)
            announce(slot);
    }
}

/* Keeps which optimizer it is. */
static void reset(int slot, bool has_new_gradients)
{
    optimizer *each = &loop.optimizers[slot];
    *each = (optimizer){each->id, true, each->managed, .holds = has_new_gradients, .stale = has_new_gradients};
}

/* Turns tracing off if the collector is gone or memory has run out. */
static void flush_channel(void)
{
    if (gs_out_of_memory || !gs_channel_flush())
        gs_tracing = false;
}

void gs_loop_renumber(void)
{
    loop.scaler_count = loop.optimizer_count = 0;
    for (int slot = 0; slot < GS_MAX_OPTIMIZERS; slot++) {
        if (loop.optimizers[slot].open)
            loop.optimizers[slot].id = loop.optimizer_count++;
    }
}

void gs_loop_count_from(int64_t trainer_step, gs_count_source source)
{
    GS_LATER(COUNT, .count = {trainer_step, source});
    if (gs_plan_is_near_watched_steps(loop.replay->origins.planner, trainer_step))
        gs_probe_wait();
}

int gs_loop_open_optimizer(void)
{
    for (int slot = 0; slot < GS_MAX_OPTIMIZERS; slot++) {
        if (!loop.optimizers[slot].open) {
            loop.optimizers[slot] = (optimizer){loop.optimizer_count++, .open = true};
            announce(slot);
            return slot;
        }
    }
    gs_note("More than %d optimizers are alive at once; the later ones were not traced.", GS_MAX_OPTIMIZERS);
    gs_loop_go_blind(GS_CALL_BLIND);
    return GS_NONE;
}

void gs_loop_close_optimizer(int slot)
{
    loop.optimizers[slot] = (optimizer){0};
}

int gs_loop_new_scaler(void)
{
    return loop.scaler_count++;
}

void gs_loop_gradient(int tensor, gs_ticket ticket, bool present, double share)
{
    GS_LATER(GRADIENT, .probed = {ticket, loop.probing, tensor, (float)share, present});
}

void gs_loop_weight(int tensor, gs_ticket ticket)
{
    GS_LATER(WEIGHT, .probed = {.ticket = ticket, .slot = loop.probing});
    gs_state_tensor(tensor, ticket);
}

static void measure(int slot, gs_measure_reason reason, int site, uint32_t flags)
{
    loop.probing = slot;
    loop.front->probe_gradients(slot);
    gs_probe_launch();
    gs_loop_event event = {.slot = slot, .reason = reason, .call = gs_call_of(GS_CALL_EDIT, site, flags)};
    GS_LATER(MEASURED, .event = event);
    loop.optimizers[slot].stale = false;
}

static void probe_weights(int slot, gs_gating gating)
{
    loop.probing = slot;
    loop.front->probe_weights(slot, gating);
    gs_probe_launch();
    gs_state_end_scan(GS_SCAN_BEFORE_STEP);
}

static void scan_state(gs_scan scan)
{
    gs_plan_want_scan(loop.replay->origins.planner, false);
    loop.front->probe_state();
    gs_probe_launch();
    gs_state_end_scan(scan);
}

static void enter(gs_entry_kind kind, const gs_call *call, int slot, gs_ticket first, gs_ticket second)
{
    gs_loop_event event = {.call = *call, .slot = slot, .tickets = {first, second}};
    gs_probe_launch();
    gs_later(&(gs_entry){kind, .event = event});
}

void gs_loop_call(const gs_call *call, int slot, gs_ticket first, gs_ticket second)
{
    if (call->kind == GS_CALL_CLOSURE && slot != GS_NONE)
        loop.optimizers[slot].consumed = true;
    enter(GS_ENTRY_CALL, call, slot, first, second);
}

uint64_t gs_loop_scale(const gs_call *call, gs_ticket scale, gs_ticket loss)
{
    gs_loop_event event = {.call = *call, .slot = GS_NONE, .tickets = {scale, loss}, .serial = ++loop.scalings};
    gs_probe_launch();
    GS_LATER(SCALE, .event = event);
    return loop.scalings;
}

static bool checking(int slot)
{
    return (gs_plan->audit || gs_plan->check_edits) && !loop.optimizers[slot].managed;
}

void gs_loop_check_edits(void)
{
    gs_plan_check_edits(loop.replay->origins.planner);
}

void gs_loop_before_backward(void)
{
    gs_loop_before_backward_into(UINT32_MAX);
}

void gs_loop_before_backward_into(uint32_t slots)
{
    elapsed_ms();
    for (int slot = 0; slot < GS_MAX_OPTIMIZERS; slot++) {
        if (!(slots & (1u << slot)))
            continue;
        optimizer *each = &loop.optimizers[slot];
        if (each->holds && each->consumed)
            measure(slot, GS_MEASURE_LEFTOVERS, 0, 0);
        else if (each->holds && !each->stale && checking(slot))
            measure(slot, GS_MEASURE_CHECK, 0, GS_APPROXIMATE_LINE);
        if (each->open && !each->managed && (gs_plan->audit || gs_plan->hash_weights)) {
            GS_LATER(BEGIN_WEIGHTS, .probed.slot = slot);
            probe_weights(slot, GS_BESIDE_GATE);
        }
    }
}

void gs_loop_keep_loss(gs_ticket loss)
{
    GS_LATER(KEEP_LOSS, .probed.ticket = loss);
}

void gs_loop_backward(const gs_backward *pass)
{
    gs_probe_launch();
    GS_LATER(BACKWARD, .pass = *pass);
    for (int slot = 0; slot < GS_MAX_OPTIMIZERS; slot++) {
        if (!(pass->reached & (1u << slot)))
            continue;
        reset(slot, true);
        if (checking(slot) && !(pass->by_hooks & (1u << slot)))
            measure(slot, GS_MEASURE_BACKWARD, 0, 0);
    }
}

void gs_loop_go_blind(gs_call_kind kind)
{
    gs_call blind = gs_call_of(GS_CALL_BLIND, 0, 0);
    blind.detail = (int)kind - GS_CALL_FORWARD;
    gs_loop_call(&blind, GS_NONE, 0, 0);
}

void gs_loop_unseen_backward(void)
{
    for (int slot = 0; slot < GS_MAX_OPTIMIZERS; slot++) {
        if (loop.optimizers[slot].open)
            reset(slot, true);
    }
}

void gs_loop_settle(int slot)
{
    optimizer *each = &loop.optimizers[slot];
    if (each->stale)
        measure(slot, GS_MEASURE_BACKWARD, 0, 0);
    else if (!each->consumed && !each->checked && checking(slot))
        measure(slot, GS_MEASURE_CHECK, 0, GS_APPROXIMATE_LINE);
    each->checked = false;
}

void gs_loop_edited(int slot, int site, uint32_t flags, bool read)
{
    /* An input's gradient is not probed. Whether it may have overflowed shows in those of the weights. */
    for (int each = 0; slot == GS_NONE && loop.scaler_count > 0 && each < GS_MAX_OPTIMIZERS; each++) {
        if (loop.optimizers[each].stale && !loop.optimizers[each].managed)
            measure(each, GS_MEASURE_BACKWARD, 0, 0);
    }
    if (read) {
        gs_call call = gs_call_of(GS_CALL_READ, site, 0);
        gs_loop_call(&call, slot, 0, 0);
    }
    if (slot == GS_NONE)
        return;
    measure(slot, GS_MEASURE_BY_HAND, site, flags);
    loop.optimizers[slot].checked = true;
}

void gs_loop_add_term(gs_ticket term, double factor)
{
    gs_probe_launch();
    GS_LATER(ADDED_TERM, .probed = {.ticket = term, .factor = factor});
}

void gs_loop_end_terms(uint32_t slots, int site)
{
    GS_LATER(ADDITION, .pass = {gs_call_of(GS_CALL_ADDITION, site, 0), .reached = slots});
}

void gs_loop_hooked(int slot, int site)
{
    gs_call edit = gs_call_of(GS_CALL_EDIT, site, 0);
    enter(GS_ENTRY_HOOKED, &edit, slot, 0, 0);
}

void gs_loop_unscale(int slot, const gs_call *call, gs_ticket scale)
{
    enter(GS_ENTRY_UNSCALE, call, slot, scale, 0);
    if (call->flags & (GS_PARTIAL | GS_FAILED))
        measure(slot, GS_MEASURE_LIBRARY, 0, 0);
}

void gs_loop_clip(int slot, const gs_call *call, gs_ticket threshold, gs_ticket total)
{
    bool derived = total && !(call->flags & (GS_PARTIAL | GS_BY_VALUE));
    enter(GS_ENTRY_BEGIN_CLIP, call, slot, threshold, total);
    if (slot != GS_NONE && !derived && !(call->flags & GS_FAILED))
        measure(slot, GS_MEASURE_LIBRARY, 0, 0);
    GS_LATER(END_CLIP, .event.slot = slot);
}

static bool sees_incident(int slot)
{
    return !gs_results_lag() && gs_updates_has_incident(loop.replay->updates, slot);
}

void gs_loop_before_zero(int slot)
{
    if (!loop.optimizers[slot].holds || loop.optimizers[slot].consumed)
        return;
    if (loop.optimizers[slot].stale)
        measure(slot, GS_MEASURE_BACKWARD, 0, 0);
    if (sees_incident(slot) && gs_plan_scan_is_due(loop.replay->origins.planner))
        scan_state(GS_SCAN_BEFORE_STEP);
}

/* The stages of a pipeline count different collectives, and a library makes all ranks step together anyway. */
static gs_loop_event closing_event(int slot, const gs_call *call)
{
    bool is_counted = loop.front->collectives && !loop.optimizers[slot].managed;
    return (gs_loop_event){.call = *call,
                           .slot = slot,
                           .sampled = gs_plan->sample,
                           .collective = is_counted ? loop.front->collectives() : -1,
                           .elapsed_ms = elapsed_ms()};
}

void gs_loop_zero(int slot, const gs_call *call)
{
    optimizer *each = &loop.optimizers[slot];
    bool may_end_update = each->holds && !each->consumed;
    gs_loop_event event = may_end_update ? closing_event(slot, call) : (gs_loop_event){.call = *call, .slot = slot};
    GS_LATER(ZERO, .event = event);
    if (call->flags & GS_PARTIAL)
        each->stale = may_end_update;
    else
        reset(slot, false);
    if (may_end_update) {
        gs_probe_advance();
        flush_channel();
    }
}

void gs_loop_before_step(int slot, gs_step_guard guard)
{
    gs_loop_settle(slot);
    if (guard == GS_STEP_SKIPPED)
        gs_probe_wait();
    if ((sees_incident(slot) || gs_plan->scan_wanted) && gs_plan_scan_is_due(loop.replay->origins.planner))
        scan_state(GS_SCAN_BEFORE_STEP);
    else if (guard == GS_STEP_UNGUARDED && gs_results_lag())
        probe_weights(slot,
                      GS_BEHIND_GATE); /* by the time an incident is known, this step may have spoilt the evidence */
}

void gs_loop_step(int slot, const gs_step *step)
{
    bool skipped = step->call.flags & GS_SKIPPED;
    gs_probe_launch();
    GS_LATER(STEP, .event = {step->call, slot, .tickets = {step->found_inf, step->learning_rate, step->own_scale}});
    if (step->call.flags & GS_FAILED)
        return;
    if (!skipped &&
        (gs_plan->audit_state ||
         (sees_incident(slot) && !gs_state_weights_are_lost(loop.replay->origins.state) && !step->found_inf)))
        scan_state(GS_SCAN_AFTER_STEP);

    gs_loop_event end = closing_event(slot, &step->call);
    end.sharded = step->sharded;
    GS_LATER(END, .event = end);
    loop.optimizers[slot].consumed = true;
    const gs_origins *origins = &loop.replay->origins;
    if (skipped ||
        gs_plan_is_near_watched_steps(origins->planner, gs_step_clock_next(gs_records_clock(origins->records))))
        gs_probe_wait();
    else
        gs_probe_advance();
    flush_channel();
    int64_t next_step = gs_records_step(origins->records) + gs_results_lag();
    gs_plan_want_sample(origins->planner,
                        gs_layer_rows_due(loop.replay->rows, next_step, end.sampled && gs_results_lag()));
}

void gs_loop_manage(int slot)
{
    loop.optimizers[slot].managed = true;
}

void gs_loop_begin_managed(int slot)
{
    measure(slot, GS_MEASURE_BACKWARD, 0, 0);
}

void gs_loop_given_gradient(int slot, gs_ticket ticket, double factor)
{
    GS_LATER(GIVEN_GRADIENT, .probed = {ticket, slot, .factor = factor});
}

void gs_loop_end_managed(int slot, const gs_call *step, gs_ticket scale, double clip_threshold)
{
    enter(GS_ENTRY_MANAGED, step, slot, scale, gs_probe_number(clip_threshold));
}

void gs_loop_flush(bool at_exit)
{
    gs_probe_wait();
    if (at_exit && gs_updates_have_begun(loop.replay->updates)) {
        scan_state(GS_SCAN_BEFORE_STEP);
        gs_probe_wait();
    }
    if (at_exit)
        gs_updates_finish(loop.replay->updates);
    gs_records_end(loop.replay->origins.records, NULL, false);
    flush_channel();
}
