#include "tracer/runtime/origin/forward.h"

#include "tracer/runtime/origin/forward_state.h"
#include "tracer/runtime/results.h"
#include "tracer/runtime/send/bad_rows.h"

#include <math.h>

gs_forward *gs_forward_new(gs_layer_rows *rows, const gs_requests *plan)
{
    gs_forward *self = gs_allocate(sizeof *self);
    if (self)
        *self = (gs_forward){.rows = rows, .plan = plan, .top.input_peak = NAN};
    return self;
}

static unsigned kinds_in(const gs_stats *stats)
{
    return (stats->negative_inf_count ? MINUS_INF : 0) | (stats->inf_count > stats->negative_inf_count ? PLUS_INF : 0) |
           (stats->nan_count ? NOT_A_NUMBER : 0);
}

/* What is known of the value from its own probe or its producer's. The ticket is 0 if nothing is. */
static known_value look_at(gs_forward *self, const gs_value *value)
{
    const gs_stats *stats = gs_result(value->ticket);
    if (stats)
        return (known_value){value->ticket, stats->peak, .kinds = kinds_in(stats)};
    const known_value *made = &self->values[value->producer % REMEMBERED_VALUES];
    return !value->ticket && made->ticket == value->producer ? *made : (known_value){0};
}

/* Memory is reused, so a value that was probed anew may only seem to be one from before `since`. */
static taint taint_made_after(gs_forward *self, const gs_value *value, gs_ticket since)
{
    return value->ticket && value->producer <= since ? (taint){0} : taint_of(self, value->producer);
}

static void keep_value(gs_forward *self, const known_value *seen)
{
    self->values[seen->ticket % REMEMBERED_VALUES] = *seen;
    self->newest = seen->ticket > self->newest ? seen->ticket : self->newest;
}

static void remember(gs_forward *self, const gs_value *value, const known_value *seen, taint *found)
{
    if (gs_habits_see(&self->habits, value->tensor, seen->kinds))
        found->concern = HARMLESS;
    self->taints[seen->ticket % REMEMBERED_VALUES].ticket = seen->ticket;
    self->taints[seen->ticket % REMEMBERED_VALUES].taint = *found;
}

static void keep_bad_output(gs_forward *self, const known_value *seen, const taint *found)
{
    const gs_stats *stats = gs_result(seen->ticket);
    if (!stats || found->concern != HARMFUL || found->birth.origin.phase == GS_PHASE_INPUT)
        return;
    int slot = self->given.count++ % MOST_CARRIED;
    self->given.items[slot].inf_count = stats->inf_count;
    self->given.items[slot].nan_count = stats->nan_count;
    self->given.items[slot].birth = found->birth;
}

static taint as_carried_over(gs_forward *self, taint input)
{
    for (int i = 0; i < self->given_before.count && i < MOST_CARRIED; i++) {
        if (self->given_before.items[i].inf_count == input.birth.inf_count &&
            self->given_before.items[i].nan_count == input.birth.nan_count)
            return (taint){HARMFUL, self->given_before.items[i].birth};
    }
    return input;
}

/* Watched ops may have met it in a single sample. It is told by the model's argument, whose rows are the batch's. */
static taint as_the_batch(gs_forward *self, taint found, const gs_value *value, const open_scope *parent)
{
    const gs_stats *stats = gs_result(value->ticket);
    gs_birth *birth = &found.birth;
    bool may_be_made_by_the_loss =
        self->pass.ran_a_model && !gs_habits_have(&self->habits, value->tensor, NOT_A_NUMBER);
    if (parent != &self->top || may_be_made_by_the_loss || !value->tensor || !stats ||
        birth->origin.phase != GS_PHASE_INPUT || birth->origin.tensor)
        return found;
    gs_ticket before = birth->ticket;
    birth->origin.tensor = value->tensor;
    birth->ticket = value->ticket;
    birth->inf_count = stats->inf_count;
    birth->nan_count = stats->nan_count;
    if (taint_of(self, value->producer).concern != CLEAN) /* the model's own ops are linked to that */
        self->taints[value->producer % REMEMBERED_VALUES].taint = found;
    self->top.last_bad = self->top.last_bad.birth.ticket == before ? found : self->top.last_bad;
    return found;
}

/* A batch with missing values is harmless while the model fills them all in. So it explains a NaN only in a tensor that
 * is known to be that batch, or a view of it. */
static bool has_unfilled_gaps(const taint *linked, const known_value *seen)
{
    return linked->concern == HARMLESS && linked->birth.origin.phase == GS_PHASE_INPUT && linked->birth.nan_count > 0 &&
           (seen->kinds & NOT_A_NUMBER);
}

/* Without a graph, nothing else tells what a model has computed from what came with the batch. */
static bool is_prediction(gs_forward *self, const gs_value *value)
{
    const open_scope *scope = scope_at(self, 0);
    const known_value *made = &self->values[value->producer % REMEMBERED_VALUES];
    if (self->scopes.count != 1)
        return false;
    if (scope->scope.op)
        return value->producer && made->ticket == value->producer && made->is_prediction;
    return self->pass.evaluated_a_model && gs_module(scope->scope.module)->is_a_loss && !scope->has_input;
}

/* A NaN that a layer with weights has given in this call of the model may come back by a way that is not probed, as
 * through a closure or an attribute. */
static bool follows_buried_nan(gs_forward *self, const known_value *seen)
{
    const gs_birth *buried = &self->pass.buried_nan;
    return (seen->kinds & NOT_A_NUMBER) && buried->origin.phase && self->scopes.count > 0 &&
           buried->ticket > self->scopes.items[0].opened_after;
}

/* The module may instead have filled the batch's NaN in, and made another. */
static taint as_assumed_in(gs_forward *self, taint found, const open_scope *scope)
{
    gs_birth *birth = &found.birth;
    if (birth->origin.phase == GS_PHASE_INPUT && birth->nan_count > 0 && !birth->unlinked_in && !scope->scope.op &&
        !self->pass.buried_nan.origin.phase)
        birth->unlinked_in = scope->scope.module;
    return found;
}

static taint taint_of_input(gs_forward *self, const gs_value *value, const known_value *seen, const open_scope *parent)
{
    taint found = taint_made_after(self, value, self->top.opened_after);
    if (parent != &self->top && has_unfilled_gaps(&found, seen)) {
        found.concern = HARMFUL;
        int handed_on_by = parent->last_bad.concern == HARMFUL ? parent->last_bad.birth.gaps.user : 0;
        found.birth.gaps.user = handed_on_by ? handed_on_by : parent->scope.module;
    }
    if (gs_taint_explains(&found, seen->kinds))
        return as_the_batch(self, found, value, parent);
    bool computed = (value->flags & GS_VALUE_COMPUTED) || is_prediction(self, value),
         parameter = value->flags & GS_VALUE_PARAMETER;
    bool is_op = scope_at(self, 0)->scope.op;
    found = parent->last_bad;
    if (!parameter && !(parent == &self->top && self->pass.bad_root_no_grad && computed) &&
        gs_taint_explains(&found, seen->kinds))
        return as_the_batch(self, as_assumed_in(self, found, parent), value, parent);
    if (!parameter && parent != &self->top && follows_buried_nan(self, seen))
        return (taint){HARMFUL, self->pass.buried_nan};

    found = gs_taint_born_in(self, parent, seen, 0);
    if (parameter)
        found.birth.origin.phase = GS_PHASE_STATE;
    else if (parent == &self->top && !computed)
        found.birth.origin = (gs_origin){.phase = GS_PHASE_INPUT, .tensor = value->tensor};
    else if (self->pass.unread_input && !computed) /* taken from that input, with no parameter involved yet */
        found.birth.origin = (gs_origin){.phase = GS_PHASE_INPUT, .tensor = self->pass.unread_input};
    bool is_input = found.birth.origin.phase == GS_PHASE_INPUT;
    if (is_op && !computed && found.concern == MAYBE_MASK && !(is_input && self->plan->watch_targets))
        found.concern = HARMLESS;
    return is_input ? as_carried_over(self, found) : found;
}

static void begin_pass_if_due(gs_forward *self)
{
    if (self->scopes.count > 0 || !self->pass.ended)
        return;
    self->top.last_bad.concern = CLEAN;
    self->top.input_peak = NAN;
    self->top.opened_after = self->newest;
    self->pass.bad_root = 0;
    self->pass.bad_reruns = 0;
    self->pass.ended = self->pass.ran_a_model = self->pass.evaluated_a_model = false;
    if (self->given.count > 0 || self->given_before.count > 0)
        self->given_before = self->given;
    self->given.count = 0;
    gs_habits_begin_pass(&self->habits);
}

/* Of two that are equally harmful, the one that was born first. */
static bool outranks(const taint *found, const taint *other)
{
    return found->concern > other->concern ||
           (found->concern == HARMFUL && other->concern == HARMFUL && found->birth.ticket < other->birth.ticket);
}

/* Labels may be NaN where they are missing. The rows that matter are then those with inf. */
static void excuse_usual_nan(gs_forward *self, const gs_value *value, const known_value *seen, gs_birth *birth)
{
    bool has_both = (seen->kinds & NOT_A_NUMBER) && seen->kinds != NOT_A_NUMBER;
    if (!has_both || birth->origin.phase != GS_PHASE_INPUT || birth->ticket != value->ticket ||
        !gs_habits_have(&self->habits, value->tensor, NOT_A_NUMBER))
        return;
    birth->only_by_inf = true;
    gs_bad_rows_pass_over_nan(value->ticket);
}

/* A mask is added to scores. It is not the first thing that a layer with weights takes. */
static bool is_data_and_no_mask(const open_scope *scope, const taint *found)
{
    return found->concern == MAYBE_MASK && found->birth.origin.phase == GS_PHASE_INPUT && !scope->has_input &&
           !scope->scope.op && gs_module(scope->scope.module)->owns_weights;
}

void gs_forward_see_input(gs_forward *self, const gs_value *value)
{
    begin_pass_if_due(self);
    open_scope *scope = scope_at(self, 0), *parent = scope_at(self, 1);
    known_value seen = look_at(self, value);
    scope->has_computed_input |= value->flags & GS_VALUE_COMPUTED;
    scope->has_empty_input |= value->flags & GS_VALUE_EMPTY;
    if (parent == &self->top && (value->flags & GS_VALUE_UNREAD))
        self->pass.unread_input = value->tensor;
    scope->took_a_prediction |= is_prediction(self, value);
    if (!seen.ticket)
        return;
    if (value->flags & GS_VALUE_PARAMETER)
        scope->weight_peak = fmax(scope->weight_peak, seen.peak);
    else if (!(seen.peak <= scope->input_peak))
        scope->input_peak = seen.peak;
    if (seen.kinds) {
        scope->input_kinds |= seen.kinds;
        taint found = taint_of_input(self, value, &seen, parent);
        found.concern = is_data_and_no_mask(scope, &found) ? HARMFUL : found.concern;
        excuse_usual_nan(self, value, &seen, &found.birth);
        remember(self, value, &seen, &found);
        if (outranks(&found, &scope->last_bad))
            scope->last_bad = found;
        if (parent == &self->top && !scope->scope.op && found.concern == HARMFUL && (seen.kinds & NOT_A_NUMBER) &&
            !self->pass.input_with_nan)
            self->pass.input_with_nan = value->tensor;
        scope->took_parents_bad |= value->producer && value->producer == parent->last_bad_ticket;
        if (value->tensor && value->ticket && found.concern == HARMFUL)
            gs_layer_rows_add(self->rows, value->tensor, gs_result(value->ticket));
    }
    scope->has_input = true;
    keep_value(self, &seen);
}

static void pass_to_parent(gs_forward *self, const open_scope *scope, open_scope *parent, const known_value *seen,
                           const taint *found)
{
    if (found->concern < parent->last_bad.concern || (scope->has_bad_output && outranks(&parent->last_bad, found)))
        return;
    bool only_spreads = scope->scope.op && parent->last_bad.concern == HARMFUL && self->pass.bad_root &&
                        !self->pass.bad_root_no_grad && found->birth.ticket == parent->last_bad.birth.ticket;
    parent->last_bad = *found;
    parent->last_bad_ticket = seen->ticket;
    if (parent == &self->top && !only_spreads) {
        self->pass.bad_root = scope->scope.module;
        self->pass.bad_root_reran = false;
        self->pass.bad_root_no_grad = scope->scope.flags & GS_SCOPE_NO_GRAD;
        self->pass.bad_root_has_nan = !scope->scope.op && (seen->kinds & NOT_A_NUMBER);
    }
}

static void keep_consequence(gs_forward *self, const gs_birth *birth)
{
    if (!self->evaluation.consequence.origin.phase)
        self->evaluation.consequence = *birth;
}

/* For a harmful output of an outermost module, or of an op outside any. What an evaluation gives is never a habit. */
static void follow_evaluation(gs_forward *self, const gs_scope *scope, const gs_value *value, const gs_birth *birth)
{
    if (scope->flags & GS_SCOPE_NO_GRAD)
        self->evaluation.latest = birth->ticket;
    if (birth->ticket != self->evaluation.latest)
        return;
    gs_habits_reject(&self->habits);
    bool overflowed = birth->origin.phase == GS_PHASE_FORWARD && birth->inf_count > 0 && !birth->maybe_mask &&
                      gs_module(scope->module)->is_trained;
    if (overflowed || (value->flags & GS_VALUE_SINGLE))
        keep_consequence(self, birth);
}

/* Queries, keys and values meet in ops that are not probed, so which of their overflows reached the loss is not seen.
 */
static int overflowed_before(gs_forward *self, int module)
{
    bool top_is_of_this_pass = !self->pass.bad_root_no_grad && self->pass.bad_reruns == 0;
    for (size_t level = self->scopes.count + top_is_of_this_pass; level-- > 0;) {
        const taint *held = &scope_at(self, level)->last_bad;
        const gs_birth *birth = &held->birth;
        bool is_overflow = birth->origin.phase == GS_PHASE_FORWARD && birth->inf_count > 0 && !birth->maybe_mask;
        int first = birth->earlier_module ? birth->earlier_module : birth->origin.module;
        if (held->concern == HARMFUL && is_overflow && first != module)
            return first;
    }
    return 0;
}

/* An op that is given no tensor that could be read, as torch.tensor is, may only have copied the batch's NaN. */
static bool may_copy_the_batch(gs_forward *self, const known_value *seen)
{
    const open_scope *scope = scope_at(self, 0);
    return scope->scope.op && isnan(scope->input_peak) && (seen->kinds & NOT_A_NUMBER) && self->pass.input_with_nan;
}

/* The taint that an output may have inherited. */
static taint taint_of_output(gs_forward *self, const gs_value *value, const known_value *seen)
{
    const open_scope *scope = scope_at(self, 0);
    taint found = taint_made_after(self, value, scope->opened_after);
    if (gs_taint_explains(&found, seen->kinds))
        return found;
    found = scope->last_bad;
    if (gs_taint_explains(&found, seen->kinds))
        return gs_module(scope->scope.module)->owns_weights ? found : as_assumed_in(self, found, scope);
    if (!scope->scope.op && follows_buried_nan(self, seen))
        return (taint){HARMFUL, self->pass.buried_nan};
    return may_copy_the_batch(self, seen) ? scope_at(self, 1)->last_bad : found;
}

static void follow_bad_output(gs_forward *self, const gs_value *value, const known_value *seen)
{
    open_scope *scope = scope_at(self, 0);
    taint found = taint_of_output(self, value, seen);
    if (!gs_taint_explains(&found, seen->kinds)) {
        found = gs_taint_born_in(self, scope, seen, value->tensor);
        found.birth.earlier_module = overflowed_before(self, scope->scope.module);
        found.birth.of_nothing = scope->has_empty_input && scope->input_peak == 0;
        found.birth.of_minus_inf = scope->scope.op && scope->input_kinds == MINUS_INF;
        found.birth.is_wide = scope->scope.op && (value->flags & GS_VALUE_WIDE);
        found.birth.without_weights =
            scope->scope.op && !(value->flags & GS_VALUE_COMPUTED) && !scope->took_a_prediction;
        /* Outside modules, arithmetic that involves no parameter is the making of the batch until a model has run,
         * and then part of the loss. */
        if (found.birth.without_weights && !scope->scope.module &&
            (!self->pass.ran_a_model || (scope->scope.flags & GS_SCOPE_CONSTANT)))
            found.birth.origin.phase = GS_PHASE_INPUT;
    }
    if (found.birth.gaps.user && !found.birth.gaps.taker && gs_module(scope->scope.module)->owns_weights)
        found.birth.gaps.taker = scope->scope.module;
    remember(self, value, seen, &found);
    pass_to_parent(self, scope, scope_at(self, 1), seen, &found);
    if (self->scopes.count == 1 && !scope->scope.op)
        keep_bad_output(self, seen, &found);
    if (self->scopes.count == 1 && found.concern == HARMFUL) {
        follow_evaluation(self, &scope->scope, value, &found.birth);
        if (!scope->scope.op && !(scope->scope.flags & GS_SCOPE_NO_GRAD) && !self->pass.first_bad_output.origin.phase)
            self->pass.first_bad_output = found.birth;
    }
    if (found.concern != HARMFUL || scope->scope.op || !gs_module(scope->scope.module)->owns_weights)
        return;
    bool has_nan = seen->kinds & NOT_A_NUMBER;
    bool took_inf = found.birth.origin.module != scope->scope.module || scope->input_peak > GS_FP16_MAX;
    if (has_nan && !self->pass.buried_nan.origin.phase)
        self->pass.buried_nan = found.birth;
    if (!has_nan && took_inf)
        self->pass.buried_inf = (gs_buried_inf){found.birth, scope->scope.module};
}

static bool is_evaluation(const open_scope *outermost)
{
    return (outermost->scope.flags & GS_SCOPE_NO_GRAD) && !outermost->scope.op &&
           gs_module(outermost->scope.module)->is_trained && !gs_module(outermost->scope.module)->is_a_loss;
}

void gs_forward_see_output(gs_forward *self, const gs_value *value)
{
    open_scope *scope = scope_at(self, 0);
    known_value seen = look_at(self, value);
    if (!seen.ticket)
        return;
    if (seen.kinds)
        follow_bad_output(self, value, &seen);
    if (scope->scope.flags & GS_SCOPE_UNLINKED)
        scope_at(self, 1)->input_peak = seen.peak; /* the likeliest input of the next */
    scope->has_bad_output |= seen.kinds != 0;
    scope->has_clean_output |= seen.kinds == 0;
    seen.is_prediction = self->scopes.count == 1 && (scope->took_a_prediction || is_evaluation(scope));
    keep_value(self, &seen);
    if (!value->tensor)
        return;
    gs_module_info *module = gs_module(scope->scope.module);
    module->computes_wide = gs_tensor_named(value->tensor)->dtype != GS_F16;
    module->is_hot = !module->computes_wide && (seen.peak > GS_HOT_PEAK || seen.kinds);
    if (value->ticket)
        gs_layer_rows_add(self->rows, value->tensor, gs_result(value->ticket));
    else
        gs_layer_rows_repeat(self->rows, value->tensor, value->producer, seen.peak, seen.kinds == 0);
}

/* The bad value that the module held counts as its output. Before a healthy update, though, it may be one that the
 * module always has and fills in, and the error may have another cause. */
void gs_forward_see_raised(gs_forward *self, bool names_nan)
{
    open_scope *scope = scope_at(self, 0);
    taint held = scope->last_bad;
    if (self->scopes.count == 0 || held.concern != HARMFUL || !(held.birth.after_health || names_nan))
        return;
    pass_to_parent(self, scope, scope_at(self, 1), &(known_value){0}, &held);
    if (!(scope->scope.flags & GS_SCOPE_NO_GRAD))
        return;
    gs_habits_reject(&self->habits);
    keep_consequence(self, &held.birth);
}

void gs_forward_see_passed(gs_forward *self, const gs_passed_module *passed)
{
    gs_module(passed->module)->order = ++self->returns;
    gs_layer_rows_repeat(self->rows, passed->tensor, 0, passed->peak, true);
}

void gs_forward_see_enter(gs_forward *self, const gs_scope *scope)
{
    begin_pass_if_due(self);
    if (self->scopes.count == 0 && !scope->op && scope->module == self->pass.bad_root) {
        self->pass.bad_reruns += !self->pass.bad_root_reran;
        self->pass.bad_root_reran = true;
    }
    open_scope *entered = GS_PUSH(self->scopes);
    if (!entered)
        return;
    entered->scope = *scope;
    entered->input_peak = NAN;
    entered->weight_peak = 0;
    entered->input_kinds = 0;
    entered->last_bad.concern = CLEAN;
    entered->last_bad_ticket = 0;
    entered->opened_after = self->newest;
    entered->took_parents_bad = entered->has_computed_input = entered->has_empty_input = false;
    entered->has_clean_output = entered->has_bad_output = entered->has_input = entered->took_a_prediction = false;
    if (scope->flags & GS_SCOPE_UNLINKED) {
        entered->input_peak = scope_at(self, 1)->input_peak;
        entered->last_bad = scope_at(self, 1)->last_bad;
    }
}

bool gs_forward_see_exit(gs_forward *self)
{
    if (self->scopes.count == 0)
        return false;
    const open_scope *scope = scope_at(self, 0);
    if (!scope->scope.op) {
        gs_module(scope->scope.module)->order = ++self->returns;
        bool is_model = self->scopes.count == 1 && !(scope->scope.flags & GS_SCOPE_NO_GRAD);
        self->pass.ran_a_model |= is_model;
        self->pass.evaluated_a_model |= self->scopes.count == 1 && is_evaluation(scope);
        gs_module(scope->scope.module)->is_trained |= is_model;
        if (is_model && !scope->has_computed_input)
            self->pass.last_batch = scope->opened_after;
        if (scope->took_parents_bad && scope->has_clean_output && !scope->has_bad_output)
            scope_at(self, 1)->last_bad.concern = CLEAN;
    }
    if (--self->scopes.count == 0)
        self->pass.unread_input = self->pass.input_with_nan = 0;
    return (scope->scope.flags & GS_SCOPE_NO_GRAD) && scope->has_bad_output && self->top.last_bad.concern == HARMFUL;
}

void gs_forward_see_output_grad(gs_forward *self, const gs_output_grad *grad)
{
    const gs_stats *stats = gs_result(grad->ticket);
    if (!stats)
        return;
    gs_layer_rows_add(self->rows, grad->tensor, stats);
    if (!grad->in_order || self->pass.bad_output_grad.origin.phase)
        return;
    if (gs_stats_finite(stats)) {
        self->pass.last_clean_output_grad = gs_tensor_named(grad->tensor)->module;
        return;
    }
    gs_results_keep_kernels(grad->ticket);
    self->pass.bad_output_grad =
        (gs_birth){.origin = {GS_PHASE_BACKWARD, self->pass.last_clean_output_grad, grad->tensor},
                   .ticket = grad->ticket,
                   .input_peak = NAN,
                   .inf_count = stats->inf_count,
                   .nan_count = stats->nan_count};
}

void gs_forward_end_pass(gs_forward *self)
{
    self->pass.ended = true;
    self->pass.buried_nan.origin.phase = self->pass.bad_output_grad.origin.phase = GS_PHASE_NONE;
    self->pass.first_bad_output.origin.phase = GS_PHASE_NONE;
    self->pass.buried_inf.module = self->pass.last_clean_output_grad = 0;
}

void gs_forward_end_update(gs_forward *self, bool healthy)
{
    self->had_healthy_update |= healthy;
    if (healthy)
        gs_habits_approve(&self->habits);
    else
        gs_habits_reject(&self->habits);
}
