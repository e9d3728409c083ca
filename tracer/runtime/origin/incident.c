#include "tracer/runtime/origin/incident.h"

#include <math.h>

static void keep_first(gs_birth *kept, const gs_birth *other, int pass)
{
    if (!kept->origin.phase && other->origin.phase) {
        *kept = *other;
        kept->pass = pass;
    }
}

static gs_found_birth with_leap_judged(const gs_origins *from, gs_found_birth found, double scale)
{
    if (found.origin.cure == GS_INCURABLE || !gs_plan_is_beyond_backing_off(from->planner, found.leap.peak, scale))
        return (gs_found_birth){.origin = found.origin};
    found.origin = found.leap.origin;
    found.origin.cure = GS_INCURABLE;
    return found;
}

/* A derivative of a scaled loss overflows as routinely as the backward pass does, and takes the loss with it. */
static gs_incident blame_derivative(const gs_origins *from, const gs_bad_derivative *bad, double scale)
{
    if (bad->is_scaled)
        return (gs_incident){.watched = with_leap_judged(from, bad->node, scale)};
    gs_birth birth = bad->call;
    if (bad->node.origin.phase) {
        birth.origin = (gs_origin){GS_PHASE_FORWARD, bad->node.origin.module, .op = bad->node.origin.op,
                                   .site = bad->node.origin.site};
        birth.derivative = GS_DERIVATIVE_NODE;
    }
    return (gs_incident){.forward = birth};
}

static gs_incident without_handed_overflow(gs_incident seen, gs_handover handover)
{
    const gs_origin *born = &seen.forward.origin;
    if (handover == GS_HANDED_TO_THE_MODEL && born->phase)
        return (gs_incident){0};
    if (handover == GS_HANDED_TO_THE_LOSS && !born->module && !born->tensor)
        seen.forward = (gs_birth){0};
    return seen;
}

gs_incident gs_incident_of_pass(const gs_origins *from, const gs_call *pass, const gs_value *root,
                                const gs_stats *bad_targets, gs_handover handover)
{
    gs_bad_derivative derivative = gs_search_take_derivative(from->search);
    gs_incident seen = {.watched = with_leap_judged(from, gs_search_finish(from->search), pass->backward.scale),
                        .output_grad = gs_forward_bad_output_grad(from->forward)};
    if (pass->flags & GS_NONFINITE) {
        seen.forward = gs_forward_blame(from->forward, pass->backward.loss, root, bad_targets);
        if (derivative.call.origin.phase && seen.forward.ticket > derivative.call.ticket)
            seen = blame_derivative(from, &derivative, pass->backward.scale);
    } else if (!root->ticket) { /* no loss is seen, as on a pipeline's earlier stages, whose passes overlap */
        seen.masked = gs_forward_bad_output(from->forward);
        seen.buried = gs_forward_buried_nan(from->forward);
    } else {
        seen.masked = gs_forward_masked_nan(from->forward);
        seen.buried = gs_forward_buried_nan(from->forward);
        seen.buried_inf = gs_forward_buried_inf(from->forward);
        gs_incident dropped = {.forward = gs_forward_dropped(from->forward, false)};
        if (!dropped.forward.origin.phase)
            seen.replaced = gs_forward_new_bad_output(from->forward);
        gs_record_row none = {.optimizer = GS_NONE, .scale = pass->backward.scale};
        gs_incident_record(from, &dropped, &none, GS_DROPPED);
    }
    gs_forward_end_pass(from->forward);
    gs_state_hold_back(from->state, false);
    return without_handed_overflow(seen, handover);
}

void gs_incident_merge(gs_incident *into, const gs_incident *from, int pass)
{
    keep_first(&into->forward, &from->forward, pass);
    keep_first(&into->masked, &from->masked, pass);
    keep_first(&into->buried, &from->buried, pass);
    keep_first(&into->output_grad, &from->output_grad, pass);
    if (from->buried_inf.module && !into->buried_inf.module) {
        into->buried_inf = from->buried_inf;
        into->buried_inf.birth.pass = pass;
    }
    if (from->watched.origin.phase && into->watched.origin.cure != GS_INCURABLE) {
        into->watched = from->watched;
        into->watched_pass = pass;
    }
}

void gs_incident_add_gradient(gs_incident *into, int frontier, const gs_stats *stats, gs_ticket first_probe)
{
    gs_birth birth = {.origin = {GS_PHASE_BACKWARD, gs_tensor_named(frontier)->module, frontier},
                      .ticket = first_probe,
                      .input_peak = NAN,
                      .inf_count = stats->inf_count,
                      .nan_count = stats->nan_count};
    keep_first(&into->frontier, &birth, 0);
}

static gs_birth backward_birth(const gs_incident *incident)
{
    gs_birth birth = incident->frontier;
    if (incident->masked.origin.phase)
        return incident->masked;
    /* A saturated tanh hands back a gradient of 0, which the layer multiplies by its infinite input. */
    if (incident->buried_inf.module && incident->buried_inf.module == birth.origin.module && birth.inf_count == 0)
        return incident->buried_inf.birth;
    /* An overflow begins as inf. NaN alone is what 0 times a buried NaN gives. */
    bool is_new_nan = incident->buried.after_health && !incident->watched.origin.phase && birth.inf_count == 0;
    const gs_leap *leap = &incident->watched.leap;
    bool fails_on_zeros = incident->watched.origin.cure == GS_INCURABLE && !leap->origin.phase;
    if (incident->buried.origin.phase && (fails_on_zeros || is_new_nan))
        return incident->buried;
    if (incident->watched.origin.phase) {
        birth.origin = incident->watched.origin;
        birth.input_peak = leap->origin.phase ? leap->given_peak : NAN;
        birth.leap_peak = leap->peak;
        birth.pass = incident->watched_pass;
        return birth;
    }
    const gs_birth *flow = &incident->output_grad;
    bool in_the_loss = flow->origin.phase && !flow->origin.module;
    if (in_the_loss ||
        (flow->origin.phase && gs_module(flow->origin.module)->order >= gs_module(birth.origin.module)->order))
        return *flow;
    return birth;
}

int gs_incident_record(const gs_origins *from, gs_incident *incident, const gs_record_row *update, uint32_t flags)
{
    gs_birth birth = incident->forward;
    if (!birth.origin.phase && incident->frontier.origin.phase)
        birth = backward_birth(incident);
    if (!birth.origin.phase && update->skipped) /* in gradients that could not be read, or on another rank */
        birth = (gs_birth){.origin.phase = GS_PHASE_BACKWARD, .input_peak = NAN};
    if (!birth.origin.phase) {
        if (!(flags & GS_DROPPED))
            gs_plan_healthy_gradients(from->planner, update->grad_peak / update->scale);
        return 0;
    }

    gs_call call = gs_call_of(GS_CALL_ORIGIN, 0, flags | (birth.is_wide ? GS_NOT_IN_FP16 : 0));
    if (birth.origin.phase != GS_PHASE_BACKWARD)
        call.origin.weight_peak = gs_state_explain(from->state, &birth);
    call.flags |= (birth.of_nothing ? GS_OF_NOTHING : 0) | (birth.only_by_inf ? GS_ONLY_BY_INF : 0) |
                  (birth.of_minus_inf ? GS_OF_MINUS_INF : 0);
    if (gs_plan_requests(from->planner)->watch_all && gs_plan_requests(from->planner)->probe_layers)
        call.flags |= GS_WATCHED;
    if (birth.origin.op)
        call.origin.weight_peak = birth.weight_peak > 0 ? birth.weight_peak : NAN;
    call.optimizer = update->optimizer;
    call.module = birth.gaps.user ? birth.gaps.taker : birth.earlier_module;
    call.detail = gs_plan_origin(from->planner, &birth, update->scale);
    call.origin.microbatch = birth.pass > 0 ? (double)birth.pass - 1 : update->microbatches == 1 ? 0 : NAN;
    call.origin.input_peak = birth.input_peak;
    call.origin.leap_peak = birth.leap_peak > 0 ? birth.leap_peak : NAN;
    call.origin.inf_count = birth.inf_count < GS_UNCOUNTED ? (double)birth.inf_count : INFINITY;
    call.origin.nan_count = birth.nan_count < GS_UNCOUNTED ? (double)birth.nan_count : INFINITY;
    gs_records_add(from->records, &call);
    return call.detail;
}

void gs_incident_record_evaluation(const gs_origins *from, bool at_exit)
{
    if (gs_plan_requests(from->planner)->scan_wanted && !at_exit)
        return;
    gs_incident seen = {.forward = gs_forward_take_evaluation(from->forward)};
    gs_record_row none = {.optimizer = GS_NONE, .scale = NAN};
    if (seen.forward.origin.phase) {
        gs_incident_record(from, &seen, &none, GS_DROPPED | GS_IN_EVALUATION);
        gs_plan_settle_evaluation(from->planner);
    }
    if (at_exit && gs_plan_missed_an_evaluation(from->planner) && !gs_state_has_been_bad(from->state))
        gs_note("Once, a model gave inf or NaN in a pass without gradients. Whether that spoilt a validation loss was "
                "not seen. If one was NaN, repeat the run with --watch-steps around that step.");
}
