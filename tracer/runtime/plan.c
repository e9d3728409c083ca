#include "tracer/runtime/plan.h"

#include "tracer/runtime/array.h"
#include "tracer/runtime/probe.h"

#include <math.h>

enum {
    OPENING_AUDITS = 4, /* healthy updates */
    AUDITS_OF_NEW_PATTERN = 2,
    AUDIT_INTERVAL = 128,
    STATE_AUDIT_INTERVAL = 1024,
    UPDATES_PER_PATTERN_AUDIT = 16, /* a loop whose calls never repeat is not audited for ever */
    FREE_PATTERN_AUDITS = 16,

    MOST_WATCHES = 8,
    FORWARD_WATCH_UPDATES = 20000, /* ten of PyTorch's growth intervals: rarer faults cannot ratchet the scale */
    FORWARD_WATCH_MISSES = 3,
    TARGET_WATCH_UPDATES = 4096,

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
static const double PEAK_MEMORY = 0.98; /* per update */

gs_plan_state gs_plan = {.probe_layers = true, .sample = true, .audit = true, .audit_state = true};

typedef struct {
    bool used, armed;
    int module, coarse, exact;
    int misses;
    int64_t until, last_update;
} forward_watch;

/* What is known of the backward overflows whose frontier is in one module. */
typedef struct {
    int64_t bursts, watches, next_watch, last_update;
    double last_scale;
    int incurable; /* the origin that explains those with NaN, or those without */
    bool incurable_has_nan;
} backward_history;

static int64_t updates, streak, audits_left = OPENING_AUDITS, state_audits_left = OPENING_AUDITS, pattern_audits;
static bool had_healthy_update;
static double recent_peak; /* of the unscaled gradients */
static forward_watch forward_watches[MOST_WATCHES];
static GS_ARRAY(backward_history) histories; /* by module */

static struct {
    int coarse, misses;
    int64_t until;
    bool proved_routine;
} backward;

static struct {
    forward_watch *of;
    int64_t until;
} wide;

static struct {
    int coarse, exact;
    int64_t until;
} targets;

/* Long enough to see again what has come twice, `gap` updates apart. */
static int64_t duration_for(int64_t gap)
{
    int64_t duration = BACKWARD_WATCH_UPDATES + SUSPECT_WATCH_GAPS * gap;
    return duration < SUSPECT_WATCH_UPDATES ? duration : SUSPECT_WATCH_UPDATES;
}

static void set_armed(forward_watch *watch, bool armed)
{
    gs_plan.watch_widely &= armed || watch != wide.of;
    gs_plan.watched_places += armed - watch->armed;
    watch->armed = armed;
    if (watch->module)
        gs_module(watch->module)->watched = armed;
    else
        gs_plan.watch_outside = armed;
}

static forward_watch *watch_of(int module)
{
    static size_t next;
    for (size_t i = 0; i < MOST_WATCHES; i++) {
        if (forward_watches[i].used && forward_watches[i].module == module)
            return &forward_watches[i];
    }
    forward_watch *watch = &forward_watches[next++ % MOST_WATCHES];
    if (watch->armed)
        set_armed(watch, false);
    *watch = (forward_watch){.used = true, .module = module};
    return watch;
}

static void widen(forward_watch *watch)
{
    gs_plan.watch_widely = true;
    wide.of = watch;
    wide.until = updates + duration_for(updates - watch->last_update);
}

static void set_targets_armed(bool armed)
{
    gs_plan.watched_places += armed - gs_plan.watch_targets;
    gs_plan.watch_targets = armed;
}

/* Bad targets are watched once: the loss's own code may have made them, as by dividing by a count of zero. */
static int target_origin(gs_origin origin, gs_ticket seen_at)
{
    if (targets.exact)
        return targets.exact;
    int named = gs_name_origin(&origin, seen_at);
    if (!targets.coarse) {
        targets.coarse = named;
        targets.until = updates + TARGET_WATCH_UPDATES;
        set_targets_armed(gs_plan.probe_layers);
    } else if (streak != 1 || !gs_probe_lagging()) {
        set_targets_armed(false);
    }
    return named;
}

static int forward_origin(const gs_birth *birth)
{
    gs_origin origin = birth->origin;
    gs_ticket seen_at = birth->ticket;
    if (origin.phase == GS_PHASE_INPUT && !gs_plan.watch_outside)
        return birth->after_model ? target_origin(origin, seen_at) : gs_name_origin(&origin, seen_at);
    if (gs_plan.watch_targets && origin.op && !origin.module && birth->without_weights) {
        origin.replaces = targets.coarse;
        set_targets_armed(false);
        return targets.exact = gs_name_origin(&origin, seen_at);
    }
    bool found_widely =
        gs_plan.watch_widely && origin.op && origin.phase == GS_PHASE_FORWARD && !gs_module(origin.module)->watched;
    forward_watch *watch = found_widely ? wide.of : watch_of(origin.module);
    if (origin.op || origin.phase == GS_PHASE_INPUT) {
        origin.replaces = watch->coarse;
        set_armed(watch, false);
        return watch->exact = gs_name_origin(&origin, seen_at);
    }
    if (watch->exact)
        return watch->exact;
    origin.site = gs_module(origin.module)->site;
    if (!watch->coarse) {
        watch->coarse = gs_name_origin(&origin, seen_at);
        watch->until = updates + FORWARD_WATCH_UPDATES;
        watch->last_update = updates;
        set_armed(watch, gs_plan.probe_layers);
    } else if (watch->armed && ++watch->misses > FORWARD_WATCH_MISSES) {
        set_armed(watch, false);
    }
    /* It may have come by a way that is not probed, as a penalty that a layer keeps in an attribute does. */
    if (watch->armed && (watch->misses > 0 || birth->maybe_mask))
        widen(watch);
    watch->last_update = updates;
    return watch->coarse;
}

static void arm_backward(int module, int coarse, int64_t duration, bool has_nan)
{
    bool missed = gs_plan.watch_backward;
    backward.misses = missed && module == gs_plan.backward_from ? backward.misses + 1 : 0;
    gs_plan.watch_backward = gs_plan.probe_layers && backward.misses <= BACKWARD_WATCH_MISSES;
    gs_plan.backward_to_loss = backward.misses > 0 || !module;
    gs_plan.backward_from_start = backward.misses >= MISSES_BEFORE_START && has_nan;
    gs_plan.backward_from = module;
    backward.coarse = coarse;
    backward.until = updates + duration;
    backward.proved_routine = false;
}

static int64_t watch_duration(const backward_history *history, double scale)
{
    bool suspect = scale * SUSPECT_SCALE_DROP <= history->last_scale && recent_peak * scale < SUSPECT_PEAK;
    return duration_for(suspect ? updates - history->last_update : 0);
}

static int coarse_backward_origin(gs_origin origin, gs_ticket seen_at, double scale, bool has_nan)
{
    backward_history *history = GS_AT(histories, origin.module);
    if (history && history->incurable && history->incurable_has_nan == has_nan)
        return history->incurable;
    int coarse = gs_name_origin(&origin, seen_at);
    if (!history)
        return coarse;

    bool new_burst = streak == 0, due = new_burst && ++history->bursts >= history->next_watch;
    if (due || streak == SUSPECT_STREAK || gs_plan.watch_backward)
        arm_backward(origin.module, coarse, due ? watch_duration(history, scale) : BACKWARD_WATCH_UPDATES, has_nan);
    if (due && ++history->watches >= FREE_BACKWARD_WATCHES)
        history->next_watch = history->bursts + ((int64_t)2 << (history->watches - FREE_BACKWARD_WATCHES));
    if (had_healthy_update)
        history->last_scale = scale;
    history->last_update = updates;
    return coarse;
}

static int exact_backward_origin(gs_origin origin, gs_ticket seen_at, bool has_nan)
{
    if (origin.cure != GS_INCURABLE) {
        backward.proved_routine = true;
        return gs_name_origin(&origin, seen_at);
    }
    origin.replaces = backward.coarse;
    int exact = gs_name_origin(&origin, seen_at);
    backward_history *history = GS_AT(histories, gs_plan.backward_from);
    if (history) {
        history->incurable = exact;
        history->incurable_has_nan = has_nan;
    }
    gs_plan.watch_backward = false;
    return exact;
}

int gs_plan_origin(const gs_birth *birth, double scale)
{
    gs_origin origin = birth->origin;
    gs_ticket seen_at = birth->ticket;
    bool has_nan = birth->nan_count > 0;
    if (origin.phase == GS_PHASE_STATE)
        return gs_name_origin(&origin, seen_at);
    if (origin.phase != GS_PHASE_BACKWARD)
        return forward_origin(birth);
    return origin.op ? exact_backward_origin(origin, seen_at, has_nan)
                     : coarse_backward_origin(origin, seen_at, scale, has_nan);
}

void gs_plan_healthy_gradients(double unscaled_peak)
{
    recent_peak = fmax(recent_peak * PEAK_MEMORY, unscaled_peak);
}

static void plan_audits(bool incident, bool new_pattern)
{
    if (!incident) {
        audits_left -= audits_left > 0;
        state_audits_left -= state_audits_left > 0;
    }
    if (new_pattern && !incident && audits_left < AUDITS_OF_NEW_PATTERN &&
        pattern_audits < FREE_PATTERN_AUDITS + updates / UPDATES_PER_PATTERN_AUDIT) {
        pattern_audits++;
        audits_left = AUDITS_OF_NEW_PATTERN;
    }
    gs_plan.audit = audits_left > 0 || updates % AUDIT_INTERVAL == 0;
    gs_plan.audit_state = state_audits_left > 0 || updates % STATE_AUDIT_INTERVAL == 0;
}

void gs_plan_end_update(bool incident, bool new_pattern)
{
    updates++;
    streak = incident ? streak + 1 : 0;
    had_healthy_update |= !incident;
    plan_audits(incident, new_pattern);

    /* A routine overflow can hide one that no scale cures, so the watch lasts to the end of the streak. */
    if (updates > backward.until || (backward.proved_routine && !incident))
        gs_plan.watch_backward = false;
    gs_plan.watch_widely &= updates <= wide.until;
    if (gs_plan.watch_targets && updates > targets.until)
        set_targets_armed(false);
    for (size_t i = 0; gs_plan.watched_places > 0 && i < MOST_WATCHES; i++) {
        if (forward_watches[i].armed && updates > forward_watches[i].until)
            set_armed(&forward_watches[i], false);
    }
}

bool gs_plan_scan_is_due(void)
{
    return streak < SCANNED_STREAK || (streak & (streak - 1)) == 0;
}
