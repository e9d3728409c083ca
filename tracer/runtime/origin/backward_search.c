#include "tracer/runtime/origin/backward_search.h"

#include "tracer/runtime/results.h"

#include <math.h>

enum {
    REMEMBERED_ARGUMENTS = 4096, /* a node whose argument is older than these counts as untested */
    TESTED_RESULTS = 64,         /* of one node, for the bits of a mask */
    UNCAST_RESULTS = 2           /* no op with a pole has more arguments */
};

/* An epsilon of 1e-8 gives far more, and a divisor that was meant, such as a temperature, far less. */
static const double LEAST_LEAP = 0x1p20;

typedef struct {
    gs_origin origin;
    gs_found_birth carried; /* of the bad gradient that is on its way here */
    gs_leap leap;           /* of a finite one */
    double given_peak, uncast_peaks[UNCAST_RESULTS];
    uint64_t failed_trials;
    bool has_pole, is_singular, started, given_bad, tested, saved_nan, saved_inf;
} node;

struct gs_search {
    GS_ARRAY(node) nodes;
    int singular_arguments[REMEMBERED_ARGUMENTS]; /* ids */
    gs_found_birth arrived;
    gs_bad_derivative derivative;
    bool has_sound_root;
};

gs_search *gs_search_new(void)
{
    return gs_allocate(sizeof(gs_search));
}

void gs_search_see_argument(gs_search *self, const gs_probed_argument *seen)
{
    const gs_stats *stats = gs_result(seen->ticket);
    if (stats &&
        (seen->singularity == GS_SINGULAR_AT_ZERO ? stats->zero_count % GS_NOT_LOOKED_FOR + stats->nan_count > 0
                                                  : stats->peak >= 1))
        self->singular_arguments[seen->id % REMEMBERED_ARGUMENTS] = seen->id;
}

void gs_search_see_node(gs_search *self, const gs_search_node *added)
{
    node *slot = GS_AT(self->nodes, added->id);
    if (!slot)
        return;
    bool is_singular =
        added->argument && self->singular_arguments[added->argument % REMEMBERED_ARGUMENTS] == added->argument;
    *slot = (node){.origin = added->origin, .has_pole = added->has_pole, .is_singular = is_singular};
    self->nodes.count = (size_t)added->id < self->nodes.count ? self->nodes.count : (size_t)added->id + 1;
}

static node *node_numbered(gs_search *self, int id)
{
    return id >= 0 && (size_t)id < self->nodes.count ? &self->nodes.items[id] : NULL;
}

static gs_cure cure_of(const node *of, int index, const gs_stats *result)
{
    if (!of->tested || index >= TESTED_RESULTS)
        return of->is_singular ? GS_INCURABLE : GS_CURE_UNTESTED;
    if ((of->failed_trials >> index & 1) || (of->saved_nan && result->nan_count > 0))
        return GS_INCURABLE;
    return of->saved_nan || of->saved_inf ? GS_CURE_UNTESTED : GS_CURABLE;
}

static gs_leap leap_through(const node *from, double peak)
{
    if (from->has_pole && peak > LEAST_LEAP * from->given_peak)
        return (gs_leap){from->origin, from->given_peak, peak};
    return from->leap.origin.phase ? (gs_leap){from->leap.origin, from->leap.given_peak, peak} : from->leap;
}

static void follow_finite_result(gs_search *self, const node *from, int target_id, double peak)
{
    node *target = node_numbered(self, target_id);
    gs_leap leap = leap_through(from, peak);
    if (target && from->started && !from->given_bad && leap.peak > target->leap.peak)
        target->leap = leap;
}

static gs_found_birth birth_at(const node *from, int index, const gs_stats *result)
{
    double uncast_peak = index < UNCAST_RESULTS ? from->uncast_peaks[index] : 0;
    gs_found_birth birth = {from->origin, uncast_peak > 0 ? leap_through(from, uncast_peak) : from->leap};
    birth.origin.cure = cure_of(from, index, result);
    return birth;
}

static bool is_worse(const gs_found_birth *one, const gs_found_birth *other)
{
    bool is_incurable = one->origin.cure == GS_INCURABLE || other->origin.cure == GS_INCURABLE;
    return is_incurable || one->leap.peak == other->leap.peak ? one->origin.cure > other->origin.cure
                                                              : one->leap.peak > other->leap.peak;
}

static void follow_bad_result(gs_search *self, const node *from, const gs_search_value *value, const gs_stats *result)
{
    gs_found_birth birth = from->given_bad ? from->carried : birth_at(from, value->index, result);
    if (!from->started || !birth.origin.phase)
        return;
    node *target = node_numbered(self, value->target);
    bool is_mild = birth.origin.cure != GS_INCURABLE && !birth.leap.origin.phase;
    if (value->target == GS_SEARCH_PARAMETER && (!self->arrived.origin.phase || is_worse(&birth, &self->arrived)))
        self->arrived = birth;
    /* Where two meet, a mask further on may stop just one of them; the milder one gets the blame. */
    else if (target && (is_mild || !target->carried.origin.phase))
        target->carried = birth;
}

void gs_search_see_value(gs_search *self, const gs_search_value *value)
{
    const gs_stats *stats = gs_result(value->ticket);
    node *of = node_numbered(self, value->node);
    if (!of)
        return;
    bool is_bad = stats && !gs_stats_finite(stats);
    switch (value->role) {
    case GS_SEARCH_START:
        of->started = true;
        break;
    case GS_SEARCH_GIVEN:
        of->given_bad |= is_bad || !stats; /* without its gradient, a node cannot be shown to be the birth */
        of->given_peak = stats ? fmax(of->given_peak, stats->peak) : of->given_peak;
        break;
    case GS_SEARCH_TESTED:
        of->tested = true;
        break;
    case GS_SEARCH_TRIAL:
        of->tested &= stats != NULL;
        of->failed_trials |= is_bad && value->index < TESTED_RESULTS ? (uint64_t)1 << value->index : 0;
        break;
    case GS_SEARCH_SAVED:
        of->tested &= stats != NULL;
        of->saved_nan |= is_bad && stats->nan_count > 0;
        of->saved_inf |= is_bad && stats->inf_count > 0;
        break;
    case GS_SEARCH_UNCAST:
        if (stats && !is_bad && value->index < UNCAST_RESULTS)
            of->uncast_peaks[value->index] = stats->peak;
        break;
    case GS_SEARCH_RESULT:
        if (is_bad)
            follow_bad_result(self, of, value, stats);
        else if (stats)
            follow_finite_result(self, of, value->target, stats->peak);
    }
}

/* The pass stops at the tensors that were asked for, which need not be leaves. */
static gs_found_birth left_on_the_way(const gs_search *self)
{
    for (size_t i = 0; i < self->nodes.count; i++) {
        if (self->nodes.items[i].carried.origin.phase && !self->nodes.items[i].started)
            return self->nodes.items[i].carried;
    }
    return (gs_found_birth){0};
}

void gs_search_see_derivative(gs_search *self, const gs_derivative *taken)
{
    const gs_stats *result = gs_result(taken->ticket);
    if (taken->is_root)
        self->has_sound_root = result && (taken->is_scaled ? result->nan_count == 0 : gs_stats_finite(result));
    if (taken->is_root || !self->has_sound_root || self->derivative.call.origin.phase || !result ||
        gs_stats_finite(result))
        return;
    gs_birth call = {.origin = {GS_PHASE_FORWARD, taken->module, .op = taken->op, .site = taken->site},
                     .ticket = taken->ticket,
                     .input_peak = NAN,
                     .inf_count = result->inf_count,
                     .nan_count = result->nan_count,
                     .derivative = GS_DERIVATIVE_CALL};
    self->derivative =
        (gs_bad_derivative){call, self->arrived.origin.phase ? self->arrived : left_on_the_way(self), taken->is_scaled};
}

gs_bad_derivative gs_search_take_derivative(gs_search *self)
{
    gs_bad_derivative taken = self->derivative;
    self->derivative.call.origin.phase = GS_PHASE_NONE;
    return taken;
}

gs_found_birth gs_search_finish(gs_search *self)
{
    gs_found_birth found = self->arrived;
    self->arrived = (gs_found_birth){0};
    self->nodes.count = 0;
    return found;
}
