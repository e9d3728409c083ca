#include "tracer/runtime/origin/plan.h"

#include "tracer/runtime/results.h"
#include "tracer/runtime/send/definitions.h"

#include <limits.h>
#include <math.h>

enum {
    OPENING_AUDITS = 4, /* healthy updates */
    AUDITS_OF_NEW_PATTERN = 2,
    AUDIT_INTERVAL = 128,
    STATE_AUDIT_INTERVAL = 1024,
    UPDATES_PER_PATTERN_AUDIT = 16, /* a loop whose calls never repeat is not audited for ever */
    FREE_PATTERN_AUDITS = 16,

    OPEN_GATE_INTERVAL = 16, /* so that an activation that grows is seen in time */
    OPEN_GATE_UPDATES = 64,  /* after an incident, whose inf a later op may have swallowed */
    MOST_WATCHES = 8,
    FORWARD_WATCH_UPDATES = 20000, /* ten of PyTorch's growth intervals: rarer faults cannot ratchet the scale */
    FORWARD_WATCH_MISSES = 3,
    TARGET_WATCH_UPDATES = 4096,
    WATCHED_EVALUATIONS = 4, /* a frozen teacher may give out harmless NaN on every update */

    BACKWARD_WATCH_UPDATES = 64,
    SUSPECT_WATCH_GAPS = 6, /* times the last gap between bursts; one that comes at random outlasts that once in 7 */
    SUSPECT_WATCH_UPDATES = 4096,
    BACKWARD_WATCH_MISSES = 3,
    MISSES_BEFORE_START = 2,   /* the first may be the lag of a device */
    FREE_BACKWARD_WATCHES = 3, /* in one layer; after these, every 2nd, 4th, 8th burst */
    SUSPECT_STREAK = 4,
    SCANNED_STREAK = 4
};

/* An overflow is suspect when it is back in the same layer at a lower scale, although the gradients of the updates
 * before it stayed two doublings short of fp16's end. */
static const double SUSPECT_SCALE_DROP = 2, SUSPECT_PEAK = 16384;
/* A run whose gradients are always huge settles at a scale below 1, and then overflows by a factor of two at most. */
static const double FEW_HALVINGS = 16;
static const double PEAK_MEMORY = 0.98; /* per update */

typedef struct {
    bool used, armed;
    int module, coarse, exact;
    int misses;
    int64_t until, last_update;
    struct {
        int tensor, origin;
        int truth; /* the origin that a watch has shown, or 0 */
    } assumed;     /* an argument of the model whose NaN the module seems to pass on */
} forward_watch;

/* What is known of the backward overflows whose frontier is in one module. */
typedef struct {
    int64_t bursts, watches, next_watch, last_update;
    double last_scale;
    int incurable; /* the origin that explains those with NaN, or those without */
    bool incurable_has_nan;
} backward_history;

struct gs_planner {
    gs_requests wanted;
    gs_orders orders;
    int64_t updates, streak, audits_left, state_audits_left, pattern_audits;
    int64_t gates_open_until;
    bool had_healthy_update;
    double recent_peak; /* of the unscaled gradients */
    forward_watch forward_watches[MOST_WATCHES];
    size_t next_watch;
    GS_ARRAY(backward_history) histories; /* by module */
    struct {
        int coarse, misses;
        int64_t until;
        bool proved_routine;
    } backward;
    struct {
        forward_watch *of;
        int64_t until;
    } wide;
    struct {
        int coarse, exact;
        int64_t until;
    } targets;
    struct {
        int call, node; /* origins */
        int watches;
        int64_t last_update;
    } derivative;
    struct {
        int count;
        int64_t last_update;
        bool went_unwatched; /* the latest, whose results came from a device after its loss had been computed */
    } bad_evaluations;
};

gs_planner *gs_planner_new(const gs_orders *orders)
{
    gs_planner *self = gs_allocate(sizeof *self);
    if (self)
        *self = (gs_planner){.wanted = {.probe_layers = orders->probe_layers,
                                        .keep_batches = orders->keep_batches,
                                        .check_precision = orders->check_precision && !orders->first_watched,
                                        .sample = true,
                                        .audit = true,
                                        .audit_state = true},
                             .orders = *orders,
                             .audits_left = OPENING_AUDITS,
                             .state_audits_left = OPENING_AUDITS};
    return self;
}

const gs_requests *gs_plan_requests(const gs_planner *self)
{
    return &self->wanted;
}

/* Long enough to see again what has come twice, `gap` updates apart. */
static int64_t duration_for(int64_t gap)
{
    int64_t duration = BACKWARD_WATCH_UPDATES + SUSPECT_WATCH_GAPS * gap;
    return duration < SUSPECT_WATCH_UPDATES ? duration : SUSPECT_WATCH_UPDATES;
}

static void set_armed(gs_planner *self, forward_watch *watch, bool armed)
{
    self->wanted.watch_widely &= armed || watch != self->wide.of;
    self->wanted.watched_places += armed - watch->armed;
    watch->armed = armed;
    if (watch->module)
        gs_module(watch->module)->watched = armed;
    else
        self->wanted.watch_outside = armed;
}

static forward_watch *watch_of(gs_planner *self, int module)
{
    for (size_t i = 0; i < MOST_WATCHES; i++) {
        if (self->forward_watches[i].used && self->forward_watches[i].module == module)
            return &self->forward_watches[i];
    }
    forward_watch *watch = &self->forward_watches[self->next_watch++ % MOST_WATCHES];
    if (watch->armed)
        set_armed(self, watch, false);
    *watch = (forward_watch){.used = true, .module = module};
    return watch;
}

static void widen(gs_planner *self, forward_watch *watch)
{
    self->wanted.watch_widely = true;
    self->wide.of = watch;
    self->wide.until = self->updates + duration_for(self->updates - watch->last_update);
}

static void set_targets_armed(gs_planner *self, bool armed)
{
    self->wanted.watched_places += armed - self->wanted.watch_targets;
    self->wanted.watch_targets = armed;
}

/* Bad targets are watched once: the loss's own code may have made them, as by dividing by a count of zero. */
static int target_origin(gs_planner *self, gs_origin origin, gs_ticket seen_at)
{
    if (self->targets.exact)
        return self->targets.exact;
    int named = gs_name_origin(&origin, seen_at);
    if (!self->targets.coarse) {
        self->targets.coarse = named;
        self->targets.until = self->updates + TARGET_WATCH_UPDATES;
        set_targets_armed(self, self->wanted.probe_layers);
    } else if (self->streak != 1 || !gs_results_lag()) {
        set_targets_armed(self, false);
    }
    return named;
}

/* A module is watched once, to see whether it passes the batch's NaN on or makes its own. */
static int input_origin(gs_planner *self, const gs_birth *birth)
{
    int tensor = birth->origin.tensor, named = gs_name_origin(&birth->origin, birth->ticket);
    forward_watch *watch = tensor && birth->unlinked_in ? watch_of(self, birth->unlinked_in) : NULL;
    if (watch && watch->assumed.tensor == tensor)
        return watch->assumed.truth ? watch->assumed.truth : named;
    if (watch && !watch->assumed.tensor && !watch->armed) {
        watch->assumed.tensor = tensor;
        watch->assumed.origin = named;
        watch->until = self->updates + TARGET_WATCH_UPDATES;
        set_armed(self, watch, self->wanted.probe_layers);
    }
    for (forward_watch *each = self->forward_watches; !watch && each < self->forward_watches + MOST_WATCHES; each++) {
        if (each->armed && each->assumed.origin == named && !each->coarse)
            set_armed(self, each, false);
    }
    return named;
}

static int exact_forward_origin(gs_planner *self, forward_watch *watch, const gs_birth *birth)
{
    gs_origin origin = birth->origin;
    bool clears_an_input =
        origin.op && birth->beside_input && (!watch->assumed.tensor || watch->assumed.tensor == birth->beside_input);
    origin.replaces = clears_an_input && !watch->coarse ? watch->assumed.origin : watch->coarse;
    set_armed(self, watch, false);
    watch->exact = gs_name_origin(&origin, birth->ticket);
    if (clears_an_input) {
        watch->assumed.tensor = birth->beside_input;
        watch->assumed.truth = watch->exact;
    }
    return watch->exact;
}

static int forward_origin(gs_planner *self, const gs_birth *birth)
{
    gs_origin origin = birth->origin;
    gs_ticket seen_at = birth->ticket;
    if (origin.phase == GS_PHASE_INPUT && !self->wanted.watch_outside && !birth->gaps.user)
        return birth->after_model ? target_origin(self, origin, seen_at) : input_origin(self, birth);
    if (self->wanted.watch_targets && origin.op && !origin.module && birth->without_weights) {
        origin.replaces = self->targets.coarse;
        set_targets_armed(self, false);
        return self->targets.exact = gs_name_origin(&origin, seen_at);
    }
    bool found_widely = self->wanted.watch_widely && !self->wanted.watch_all && origin.op &&
                        origin.phase == GS_PHASE_FORWARD && !gs_module(origin.module)->watched;
    forward_watch *watch =
        found_widely ? self->wide.of : watch_of(self, birth->gaps.user ? birth->gaps.user : origin.module);
    if (origin.op || origin.phase == GS_PHASE_INPUT)
        return exact_forward_origin(self, watch, birth);
    if (watch->exact)
        return watch->exact;
    origin.site = gs_module(origin.module)->site;
    if (!watch->coarse) {
        watch->coarse = gs_name_origin(&origin, seen_at);
        watch->until = self->updates + FORWARD_WATCH_UPDATES;
        watch->last_update = self->updates;
        set_armed(self, watch, self->wanted.probe_layers);
    } else if (watch->armed && ++watch->misses > FORWARD_WATCH_MISSES) {
        set_armed(self, watch, false);
    }
    /* It may have come by a way that is not probed, as a penalty that a layer keeps in an attribute does. */
    if (watch->armed && (watch->misses > 0 || birth->maybe_mask))
        widen(self, watch);
    watch->last_update = self->updates;
    return watch->coarse;
}

static void arm_backward(gs_planner *self, int module, int coarse, int64_t duration, bool has_nan)
{
    bool missed = self->wanted.watch_backward;
    self->backward.misses = missed && module == self->wanted.backward_from ? self->backward.misses + 1 : 0;
    self->wanted.watch_backward = self->wanted.probe_layers && self->backward.misses <= BACKWARD_WATCH_MISSES;
    self->wanted.backward_to_loss = self->backward.misses > 0 || !module;
    self->wanted.backward_from_start = self->backward.misses >= MISSES_BEFORE_START && has_nan;
    self->wanted.backward_from = module;
    self->backward.coarse = coarse;
    self->backward.until = self->updates + duration;
    self->backward.proved_routine = false;
}

static int derivative_origin(gs_planner *self, const gs_birth *birth)
{
    gs_origin origin = birth->origin;
    if (birth->derivative == GS_DERIVATIVE_NODE) {
        origin.replaces = self->derivative.call;
        self->wanted.watch_backward = false;
        return self->derivative.node = gs_name_origin(&origin, birth->ticket);
    }
    int call = gs_name_origin(&origin, birth->ticket);
    if (call == self->derivative.call && self->derivative.node)
        return self->derivative.node;
    if (self->derivative.watches++ < FREE_BACKWARD_WATCHES) {
        arm_backward(self, 0, call, duration_for(self->updates - self->derivative.last_update), true);
        self->wanted.backward_from_start = true;
    }
    self->derivative.call = call;
    self->derivative.node = 0;
    self->derivative.last_update = self->updates;
    return call;
}

static int64_t watch_duration(gs_planner *self, const backward_history *history, double scale)
{
    bool suspect = scale * SUSPECT_SCALE_DROP <= history->last_scale && self->recent_peak * scale < SUSPECT_PEAK;
    return duration_for(suspect ? self->updates - history->last_update : 0);
}

static int coarse_backward_origin(gs_planner *self, gs_origin origin, gs_ticket seen_at, double scale, bool has_nan)
{
    backward_history *history = GS_AT(self->histories, origin.module);
    if (history && history->incurable && history->incurable_has_nan == has_nan)
        return history->incurable;
    int coarse = gs_name_origin(&origin, seen_at);
    if (!history)
        return coarse;

    bool new_burst = self->streak == 0, due = new_burst && ++history->bursts >= history->next_watch;
    if (due || self->streak == SUSPECT_STREAK || self->wanted.watch_backward)
        arm_backward(self, origin.module, coarse, due ? watch_duration(self, history, scale) : BACKWARD_WATCH_UPDATES,
                     has_nan);
    if (due && ++history->watches >= FREE_BACKWARD_WATCHES)
        history->next_watch = history->bursts + ((int64_t)2 << (history->watches - FREE_BACKWARD_WATCHES));
    if (self->had_healthy_update)
        history->last_scale = scale;
    history->last_update = self->updates;
    return coarse;
}

static int exact_backward_origin(gs_planner *self, gs_origin origin, gs_ticket seen_at, bool has_nan)
{
    if (origin.cure != GS_INCURABLE) {
        self->backward.proved_routine = true;
        return gs_name_origin(&origin, seen_at);
    }
    origin.replaces = self->backward.coarse;
    int exact = gs_name_origin(&origin, seen_at);
    backward_history *history = GS_AT(self->histories, self->wanted.backward_from);
    if (history) {
        history->incurable = exact;
        history->incurable_has_nan = has_nan;
    }
    self->wanted.watch_backward = false;
    return exact;
}

int gs_plan_origin(gs_planner *self, const gs_birth *birth, double scale)
{
    gs_origin origin = birth->origin;
    gs_ticket seen_at = birth->ticket;
    bool has_nan = birth->nan_count > 0;
    origin.is_routine = origin.cure != GS_INCURABLE && !(scale == 1 && has_nan);
    if (origin.phase == GS_PHASE_STATE)
        return gs_name_origin(&origin, seen_at);
    if (birth->derivative)
        return derivative_origin(self, birth);
    if (origin.phase != GS_PHASE_BACKWARD)
        return forward_origin(self, birth);
    return origin.op ? exact_backward_origin(self, origin, seen_at, has_nan)
                     : coarse_backward_origin(self, origin, seen_at, scale, has_nan);
}

bool gs_plan_is_beyond_backing_off(const gs_planner *self, double peak, double scale)
{
    double curing_scale = scale * GS_FP16_MAX / peak;
    return curing_scale < (self->had_healthy_update ? 1 : GS_HOPELESS_SCALE) && curing_scale * FEW_HALVINGS < scale;
}

void gs_plan_healthy_gradients(gs_planner *self, double unscaled_peak)
{
    self->recent_peak = fmax(self->recent_peak * PEAK_MEMORY, unscaled_peak);
}

static void plan_audits(gs_planner *self, bool incident, bool new_pattern)
{
    if (!incident) {
        self->audits_left -= self->audits_left > 0;
        self->state_audits_left -= self->state_audits_left > 0;
    }
    if (new_pattern && !incident && self->audits_left < AUDITS_OF_NEW_PATTERN &&
        self->pattern_audits < FREE_PATTERN_AUDITS + self->updates / UPDATES_PER_PATTERN_AUDIT) {
        self->pattern_audits++;
        self->audits_left = AUDITS_OF_NEW_PATTERN;
    }
    self->wanted.audit = self->audits_left > 0 || self->updates % AUDIT_INTERVAL == 0;
    self->wanted.audit_state = self->state_audits_left > 0 || self->updates % STATE_AUDIT_INTERVAL == 0;
}

void gs_plan_end_update(gs_planner *self, bool incident, bool new_pattern)
{
    self->updates++;
    self->streak = incident ? self->streak + 1 : 0;
    self->had_healthy_update |= !incident;
    plan_audits(self, incident, new_pattern);
    self->gates_open_until = incident ? self->updates + OPEN_GATE_UPDATES : self->gates_open_until;
    self->wanted.open_gates = self->updates < self->gates_open_until || self->updates % OPEN_GATE_INTERVAL == 0;

    /* A routine overflow can hide one that no scale cures, so the watch lasts to the end of the streak. */
    if (self->updates > self->backward.until || (self->backward.proved_routine && !incident))
        self->wanted.watch_backward = false;
    self->wanted.watch_widely &= self->updates <= self->wide.until;
    if (self->wanted.watch_targets && self->updates > self->targets.until)
        set_targets_armed(self, false);
    for (size_t i = 0; self->wanted.watched_places > 0 && i < MOST_WATCHES; i++) {
        if (self->forward_watches[i].armed && self->updates > self->forward_watches[i].until)
            set_armed(self, &self->forward_watches[i], false);
    }
}

/* While several optimizers share a step, the next pass may still belong to it. */
void gs_plan_follow_clock(gs_planner *self, const gs_step_clock *clock)
{
    const gs_orders *orders = &self->orders;
    int64_t next = gs_step_clock_next(clock);
    bool is_due = next >= orders->first_watched && (clock->is_shared ? clock->number : next) <= orders->last_watched;
    self->wanted.watched_places += is_due - self->wanted.watch_all;
    self->wanted.watch_all = is_due;
    self->wanted.check_precision = orders->check_precision && (is_due || !orders->first_watched);
    if (!is_due)
        return;
    self->wanted.watch_backward = self->wanted.backward_to_loss = true;
    self->wanted.backward_from = self->backward.misses = 0;
    self->backward.until = self->updates;
}

bool gs_plan_is_near_watched_steps(const gs_planner *self, int64_t next_step)
{
    return self->wanted.watch_all ||
           (next_step <= self->orders.last_watched && next_step + GS_MAX_BATCHES + 1 >= self->orders.first_watched);
}

void gs_plan_watch_evaluation(gs_planner *self)
{
    if (self->bad_evaluations.count > 0 && self->bad_evaluations.last_update == self->updates)
        return;
    self->bad_evaluations.last_update = self->updates;
    self->bad_evaluations.went_unwatched = self->bad_evaluations.count == 0 && gs_results_have_lagged();
    self->bad_evaluations.count += self->bad_evaluations.count <= WATCHED_EVALUATIONS;
    bool armed = self->bad_evaluations.count <= WATCHED_EVALUATIONS;
    self->wanted.watched_places += armed - self->wanted.watch_evaluation;
    self->wanted.watch_evaluation = armed;
    self->wanted.scan_wanted |= armed;
}

void gs_plan_settle_evaluation(gs_planner *self)
{
    self->bad_evaluations.went_unwatched = false;
}

bool gs_plan_missed_an_evaluation(const gs_planner *self)
{
    return self->bad_evaluations.went_unwatched;
}

bool gs_plan_scan_is_due(gs_planner *self)
{
    return self->streak < SCANNED_STREAK || (self->streak & (self->streak - 1)) == 0;
}

void gs_plan_audit_state(gs_planner *self)
{
    self->state_audits_left = OPENING_AUDITS;
}

void gs_plan_check_edits(gs_planner *self)
{
    self->wanted.check_edits = true;
}

void gs_plan_hash_weights(gs_planner *self)
{
    self->wanted.hash_weights = true;
}

void gs_plan_count_edit_without_line(gs_planner *self)
{
    self->wanted.edits_without_line += self->wanted.edits_without_line < INT_MAX;
}

void gs_plan_want_scan(gs_planner *self, bool wanted)
{
    self->wanted.scan_wanted = wanted;
}

void gs_plan_want_sample(gs_planner *self, bool wanted)
{
    self->wanted.sample = wanted;
}
