#include "analyzer/whatif/history.h"

#include "analyzer/model/growth.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

/* Values round to inf from half a unit in the last place above the largest. */
static const double FP16_OVERFLOW = GS_FP16_MAX + 16;

history history_of(const attempt *run)
{
    history fresh = {.seen = {.ruin_step = -1, .microbatches = 1, .ranks = 1}};
    for (size_t i = 0; i < run->processes.count; i++) {
        if (!fresh.lead || run->processes.items[i]->rank < fresh.lead->rank)
            fresh.lead = run->processes.items[i];
    }
    return fresh;
}

static scaler *scaler_for(history *so_far, int id)
{
    bool is_new;
    scaler *found = scalers_find(&so_far->scalers, id, &is_new);
    if (is_new)
        so_far->pending[found->slot] = (scaler_events){.start = SCALER_IS_NEW};
    return found;
}

/* A script that raises the scale to the same value twice is taken to keep a floor there. */
static void note_setting(history *so_far, const gs_call *call, scaler_events *events)
{
    double before = call->update.before, after = call->update.after;
    events->is_set = true;
    so_far->seen.set_by_hand |= islessgreater(before, after);
    if (after > before) {
        so_far->standing_floor = after == so_far->last_raise ? after : 0;
        events->floor = so_far->last_raise = after;
    } else if (after < before) {
        events->ceiling = after;
    }
}

static void note_call(history *so_far, const gs_call *call)
{
    if (call->kind == GS_CALL_FORWARD)
        so_far->precisions |= call->flags & (GS_IN_FP16 | GS_IN_BF16);
    if (call->kind == GS_CALL_STEP && !so_far->seen.library)
        so_far->seen.library = library_of_step(so_far->lead, call);
    if (call->scaler == GS_NONE || (call->flags & GS_FAILED))
        return;
    scaler *model = scaler_for(so_far, call->scaler);
    scaler_events *events = &so_far->pending[model->slot];
    scaler_apply(model, call);
    so_far->has_scaled |= model->has_scaled;
    if (call->kind == GS_CALL_SCALER_LOAD) {
        events->start = SCALER_IS_RESTORED;
    } else if (call->kind == GS_CALL_UPDATE && (call->flags & GS_SET)) {
        note_setting(so_far, call, events);
    } else if (call->kind == GS_CALL_UPDATE) {
        events->turns++;
        events->floor = so_far->standing_floor;
    }
}

static double known_or(double value, double otherwise)
{
    return value > 0 && isfinite(value) ? value : otherwise;
}

static int64_t count_or(double value, int64_t otherwise)
{
    return value >= 1 && value < (double)INT64_MAX ? (int64_t)value : otherwise;
}

/* A factor is a double in the scaler and a float in the trace. */
static double as_typed(double factor)
{
    return strtod(spell_literal(factor).s, NULL);
}

static framework framework_of(const record *update, const gs_call *made)
{
    const char *family = made->kind == GS_CALL_NONE ? NULL : process_text(update->process, made->detail);
    for (framework each = PYTORCH; each < FRAMEWORKS; each++) {
        if (same_string(framework_names[each], family))
            return each;
    }
    return PYTORCH;
}

/* Whatever the trace does not say is the default of the scaler's library, or else PyTorch's. */
static policy recorded_policy(const scaler *model, const record *update)
{
    const gs_call *made = &model->policy;
    policy rule = policy_defaults(framework_of(update, made), 1);
    if (made->kind == GS_CALL_NONE) {
        rule.init_scale = update->scale == 1 ? rule.init_scale : known_or(update->scale, rule.init_scale);
        return rule;
    }
    rule.init_scale = known_or(made->policy.scale, rule.init_scale);
    rule.growth_factor = known_or(as_typed(made->policy.growth), rule.growth_factor);
    rule.backoff_factor = known_or(as_typed(made->policy.backoff), rule.backoff_factor);
    rule.min_scale = known_or(made->policy.floor, 0);
    rule.growth_interval = count_or(made->policy.interval, rule.growth_interval);
    rule.hysteresis = count_or(made->policy.hysteresis, rule.hysteresis);
    rule.refills_hysteresis = made->flags & GS_REFILLS_HYSTERESIS;
    return rule;
}

static void observe_scaler(history *so_far, const record *update, observation *out)
{
    scaler *model = scaler_for(so_far, scaler_id_of(update));
    out->scaler_slot = model->slot;
    out->has_scaler = model->policy.kind != GS_CALL_NONE;
    out->before = so_far->pending[model->slot];
    if (out->before.start != SCALER_CONTINUES)
        so_far->policies[model->slot] = recorded_policy(model, update);
    out->recorded = so_far->policies[model->slot];
    out->scale = out->has_scaler && !isnan(model->scale) ? model->scale : update->scale;

    /* Where no call of update() can be seen, one follows each step. */
    so_far->pending[model->slot] = (scaler_events){.turns = update->scaler == GS_NONE || update->call_count == 0};
}

static bool computes_in_fp16(const history *so_far, const record *update)
{
    return (so_far->precisions & GS_IN_FP16) || (!(so_far->precisions & GS_IN_BF16) && !isnan(update->grad_peak));
}

/* The peak of one backward pass, at the least. The norm stands in where no layer with weights gives out fp16. */
static double recorded_peak(const record *update)
{
    double sum = isnan(update->grad_peak) ? update->norm_pre_unscale : update->grad_peak;
    return sum / fmax(update->microbatches, 1);
}

/* Activations' gradients are seen only on sampled updates; they are taken to keep their proportions in between. */
static void read_sample(history *so_far, const record *update, const observation *of)
{
    double largest = 0, smallest = INFINITY;
    for (size_t i = 0; i < update->layer_row_count; i++) {
        const layer_row *row = &update->layer_rows[i];
        if (row->tensor->role == ROLE_OUTPUT_GRAD && row->tensor->is_fp16 && row->peak > 0) {
            largest = fmax(largest, row->peak);
            smallest = fmin(smallest, row->peak);
        } else if (row->tensor->role == ROLE_GRADIENT && isnan(update->grad_peak)) {
            largest = fmax(largest, row->peak / fmax(update->microbatches, 1));
        }
    }
    if (isinf(smallest) || update->skipped || !(of->scale > 0))
        return;
    so_far->least_scale = of->scale * LEAST_SOUND_PEAK / smallest;
    so_far->seen.saw_underflow_sample = true;
    if (recorded_peak(update) > 0)
        so_far->sampled_ratio[of->lane] = largest / recorded_peak(update);
}

static void observe_peak(history *so_far, const round_of_records *round, observation *out)
{
    const record *lead = round->records[0];
    double peak = NAN;
    for (size_t i = 0; i < round->count; i++)
        peak = fmax(peak, recorded_peak(round->records[i]));
    bool in_fp16 = computes_in_fp16(so_far, lead);

    /* An imported log has norms at best, and does not say what was computed in which type. */
    bool says_precision = in_fp16 || lead->call_count > 0;
    double ratio = known_or(so_far->sampled_ratio[out->lane], 1);
    peak *= isnan(lead->grad_peak) ? ratio : fmax(ratio, 1);
    out->limit = out->scale * (in_fp16 ? FP16_OVERFLOW : FLT_MAX) / peak;
    bool measured = says_precision && known_or(out->limit, 0) > 0;
    out->kind = measured ? PEAK_MEASURED : PEAK_UNKNOWN;
    so_far->seen.measured += measured;
    so_far->seen.in_fp16 += measured && in_fp16;
}

static void observe_overflow(history *so_far, const round_of_records *round, observation *out)
{
    const origin *fatal = NULL;
    bool proved_curable = false, lacks_loss = false;
    for (size_t i = 0; i < round->count; i++) {
        const origin *born = round->records[i]->origin;
        fatal = is_incurable(born) && (!fatal || born->phase < fatal->phase) ? born : fatal;
        proved_curable |= born && born->curable == 1;
        lacks_loss |= isnan(round->records[i]->loss);
    }
    out->in_backward = !fatal || fatal->phase == PHASE_BACKWARD;
    out->nan_loss = !out->in_backward && lacks_loss;
    so_far->seen.born_of_weights |= fatal && (fatal->phase == PHASE_FORWARD || fatal->phase == PHASE_STATE) &&
                                    so_far->seen.measured > 0 && so_far->seen.ruin_step < 0;
    out->may_be_incurable = !proved_curable;
    out->kind = fatal ? PEAK_INCURABLE : PEAK_OVERFLOWED;
    if (so_far->seen.ruin_step >= 0)
        out->kind = PEAK_AFTER_RUIN;
    else if (fatal && !so_far->seen.incurable_origin)
        so_far->seen.incurable_origin = fatal;
}

static int lane_of(evidence *seen, int optimizer)
{
    int lane = 0;
    while (lane < seen->lane_count && lane < LANES - 1 && seen->lanes[lane].optimizer != optimizer)
        lane++;
    if (lane == seen->lane_count) {
        seen->lanes[seen->lane_count++].optimizer = optimizer;
        seen->first_lane = optimizer < seen->lanes[seen->first_lane].optimizer ? lane : seen->first_lane;
    }
    return lane;
}

static void add_to_evidence(evidence *seen, const record *update, const observation *next)
{
    if (seen->updates == 0) {
        seen->recorded = next->recorded;
        seen->resumed = next->before.start == SCALER_IS_RESTORED;
    }
    seen->saw_nan_loss |= next->nan_loss;
    seen->saw_gap |= update->after_gap;
    seen->without_scaler |= !next->has_scaler;
    seen->misapplied_scale |= islessgreater(update->scale, next->scale);
    seen->microbatches = next->microbatches > seen->microbatches ? next->microbatches : seen->microbatches;
    seen->ranks = next->ranks > seen->ranks ? next->ranks : seen->ranks;
    if (seen->ruin_step < 0 && !next->skipped && next->scale <= FATAL_SCALE)
        seen->ruin_step = next->step;
    lane_counts *lane = &seen->lanes[next->lane];
    seen->updates += update->span;
    seen->skipped += next->skipped;
    lane->updates += update->span;
    lane->skipped += next->skipped;
    lane->incurable += next->kind == PEAK_INCURABLE;
    lane->bounded += next->kind == PEAK_OVERFLOWED;
    lane->after_ruin += next->kind == PEAK_AFTER_RUIN;
}

/* A script that abandons an overflowed pass calls update() before the record closes. That call follows the skip. */
static size_t calls_before_verdict(const record *update)
{
    size_t count = update->call_count;
    for (size_t i = count; i-- > update->trailing_calls && update->calls[i].kind != GS_CALL_BACKWARD;)
        count = update->calls[i].kind == GS_CALL_UPDATE ? i : count;
    return count;
}

/* As an optimizer for a loss of its own in fp32. No setting of the scaler bears on it. */
static bool is_outside_the_scaler(const history *so_far, const record *update)
{
    bool is = so_far->has_scaled && update->scaler == GS_NONE && update->scale == 1;
    for (int lane = 0; lane < so_far->seen.lane_count; lane++)
        is &= so_far->seen.lanes[lane].optimizer != update->optimizer;
    return is;
}

bool history_observe(history *so_far, const round_of_records *round, observation *out)
{
    const record *lead = round->records[0];
    if (lead->process != so_far->lead)
        return false;
    size_t own_calls = lead->optimizer == GS_NONE ? lead->call_count : calls_before_verdict(lead);
    for (size_t i = 0; i < own_calls; i++)
        note_call(so_far, &lead->calls[i]);
    if (lead->optimizer == GS_NONE || is_outside_the_scaler(so_far, lead))
        return false;

    *out = (observation){.step = lead->step,
                         .lane = lane_of(&so_far->seen, lead->optimizer),
                         .skipped = lead->skipped,
                         .microbatches = lead->microbatches > 1 ? lead->microbatches : 1,
                         .ranks = (int)round->count};
    observe_scaler(so_far, lead, out);
    read_sample(so_far, lead, out);
    out->least_scale = so_far->least_scale;
    if (out->skipped)
        observe_overflow(so_far, round, out);
    else
        observe_peak(so_far, round, out);
    add_to_evidence(&so_far->seen, lead, out);
    for (size_t i = own_calls; i < lead->call_count; i++)
        note_call(so_far, &lead->calls[i]);
    return true;
}
