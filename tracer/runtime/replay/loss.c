#include "tracer/runtime/replay/loss.h"

#include "tracer/runtime/results.h"

#include <math.h>

enum {
    REMEMBERED_SCALINGS = 64,
    MOST_OPEN_PASSES = 64, /* one for each thread */
    FIRST_TERMS = 16,
    MOST_STORED_TERMS = 20
};

/* Under this, the scaled loss may have lost digits to fp32's subnormals. */
static const double LEAST_EXACT_SCALE = 1e-20;

/* A factor from here up may itself have taken an fp16 loss past the end of its range. */
static const double OVERFLOWING_FACTOR = 128;

typedef struct {
    uint64_t serial;
    int scaler;
    double scale, loss;
} scaling;

typedef struct {
    gs_ticket ticket;
    double value;
} kept_loss;

typedef struct {
    gs_call call;
    scaling innermost;
    double scale;        /* the product of all its scalings */
    double last_divisor; /* the innermost, which may turn a sum into a mean */
    bool is_reduced;
    bool is_closed; /* it is a mean of stacked losses, whose own factors do not count */
} term;

/* What the terms of one root have in common. */
typedef struct {
    term most_scaled;
    int terms;
    double factor;
    bool has_plain_mean, has_odd_term, is_unknown, is_odd, may_be_surrogate;
} root_summary;

struct gs_losses {
    scaling scalings[REMEMBERED_SCALINGS];
    kept_loss kept_losses[MOST_OPEN_PASSES];
    term current;
    root_summary root, first_root;
    int roots, stored_count;
    gs_call stored_terms[MOST_STORED_TERMS]; /* of the first root */
    gs_stats targets;                        /* the first that are not finite, if any are */
};

gs_losses *gs_losses_new(void)
{
    return gs_allocate(sizeof(gs_losses));
}

void gs_losses_see_scaling(gs_losses *self, uint64_t serial, int scaler, gs_ticket scale, gs_ticket loss)
{
    const gs_stats *stats = gs_result(loss);
    double value = !stats ? 0 : stats->nan_count ? NAN : stats->inf_count ? INFINITY : stats->first;
    self->scalings[serial % REMEMBERED_SCALINGS] = (scaling){serial, scaler, gs_result_number(scale), value};
}

static void begin_term(gs_losses *self)
{
    self->current = (term){gs_call_of(GS_CALL_TERM, 0, 0), .scale = 1, .last_divisor = 1};
    gs_call *call = &self->current.call;
    call->term.scalings = 0;
    call->term.weight = call->term.multiplier = call->term.divisor = 1;
}

void gs_losses_see_begin(gs_losses *self)
{
    begin_term(self);
    self->root = (root_summary){0};
    self->targets = (gs_stats){0};
    self->roots = self->stored_count = 0;
}

static void add_scaling(gs_losses *self, uint64_t serial)
{
    term *of = &self->current;
    const scaling *found = &self->scalings[serial % REMEMBERED_SCALINGS];
    of->innermost = found->serial == serial ? *found : (scaling){.scaler = GS_NONE, .scale = NAN, .loss = NAN};
    of->scale *= of->innermost.scale;
    if (of->call.term.scalings++ == 0)
        of->call.scaler = of->innermost.scaler;
}

static void add_sum(term *of, const gs_link *link)
{
    double divisor = of->last_divisor;
    bool is_mean = divisor > 1 && (divisor == (double)link->rows || divisor == (double)link->count ||
                                   divisor == gs_result_number(link->number));
    of->is_reduced = is_mean || link->kind == GS_LINK_SUM;
    if (is_mean) {
        of->call.flags |= GS_MEAN;
        of->call.term.weight *= divisor;
        of->call.term.count = divisor;
        of->is_closed = link->kind == GS_LINK_STACK;
    } else if (link->count == 0) {
        of->call.term.count = 0;
    }
}

void gs_losses_see_link(gs_losses *self, const gs_link *link)
{
    term *of = &self->current;
    gs_call *call = &of->call;
    double number = fabs(gs_result_number(link->number));
    if (link->kind == GS_LINK_SCALING) {
        add_scaling(self, link->count);
    } else if (link->kind == GS_LINK_TIMES && !of->is_closed) {
        call->term.weight *= number;
        if (!of->is_reduced && !isnan(number) && (call->term.multiplier == 1 || number > call->term.multiplier))
            call->term.multiplier = number;
    } else if (link->kind == GS_LINK_OVER && !of->is_closed) {
        call->term.weight = number != 0 ? call->term.weight / number : NAN;
        call->term.divisor = call->term.divisor == 1 ? number : call->term.divisor;
        of->last_divisor = number;
    } else if (!of->is_reduced && link->kind == GS_LINK_MEAN) {
        of->is_reduced = true;
        call->flags |= GS_MEAN;
        call->term.count = number;
    } else if (!of->is_reduced) {
        add_sum(of, link);
    }
}

/* A loss with a penalty on each weight has hundreds of terms. Past the first ones, only those are kept that are scaled
 * more often, or less, than any before that counts. */
static void store_term(gs_losses *self, const gs_call *call)
{
    bool is_most = true, is_least = call->term.weight > 0;
    for (const gs_call *each = self->stored_terms; each < self->stored_terms + self->stored_count; each++) {
        is_most &= call->term.scalings > each->term.scalings;
        is_least &= call->term.scalings < each->term.scalings || each->term.weight == 0;
    }
    if (self->stored_count < FIRST_TERMS || ((is_most || is_least) && self->stored_count < MOST_STORED_TERMS))
        self->stored_terms[self->stored_count++] = *call;
}

void gs_losses_see_term(gs_losses *self, const gs_term *end)
{
    gs_call *call = &self->current.call;
    root_summary *root = &self->root;
    const gs_stats *targets = gs_result(end->target);
    call->detail = (int)end->signature;
    call->flags |= end->is_hinge ? GS_HINGE : 0;
    call->flags |= targets && gs_stats_finite(targets) && targets->peak == 0 ? GS_ZERO_TARGETS : 0;
    if (targets && gs_stats_finite(&self->targets))
        self->targets = *targets;

    bool is_mean = call->flags & GS_MEAN, has_known_weight = !isnan(call->term.weight);
    root->has_plain_mean |= is_mean && has_known_weight && call->term.multiplier == 1;
    root->has_odd_term |= !has_known_weight || !(is_mean || end->ends_in_loss);
    root->factor = root->terms == 0 ? call->term.multiplier : fmin(root->factor, call->term.multiplier);
    if (root->terms == 0 || call->term.scalings > root->most_scaled.call.term.scalings)
        root->most_scaled = self->current;
    if (self->roots == 0)
        store_term(self, call);
    root->terms++;
    begin_term(self);
}

/* The first root stands for all, if they are scaled alike. */
void gs_losses_see_root(gs_losses *self, const gs_root *root)
{
    root_summary *seen = &self->root;
    double scalings = seen->most_scaled.call.term.scalings;
    seen->is_odd = seen->has_odd_term && !seen->has_plain_mean;
    /* Cached gradients carry the scale into a surrogate loss as a constant, and a compiled region swallows it. */
    seen->may_be_surrogate = scalings == 0 && root->scaled_in_update && seen->is_odd;
    seen->is_unknown = seen->terms == 0 || seen->may_be_surrogate || (scalings == 0 && root->scaling_unseen);
    if (self->roots++ == 0)
        self->first_root = *seen;
    else
        self->first_root.is_unknown |= seen->is_unknown || scalings != self->first_root.most_scaled.call.term.scalings;
    *seen = (root_summary){0};
}

void gs_losses_keep(gs_losses *self, gs_ticket ticket)
{
    const gs_stats *loss = gs_result(ticket);
    if (!loss)
        return;
    kept_loss *oldest = self->kept_losses;
    for (kept_loss *each = self->kept_losses; oldest->ticket && each < self->kept_losses + MOST_OPEN_PASSES; each++)
        oldest = each->ticket < oldest->ticket ? each : oldest;
    *oldest = (kept_loss){ticket, loss->first};
    if (!gs_stats_finite(loss))
        gs_results_keep_kernels(ticket);
}

static gs_call with_kept_loss(gs_losses *self, const gs_backward *pass)
{
    gs_call call = pass->call;
    for (kept_loss *kept = self->kept_losses; pass->root.ticket && kept < self->kept_losses + MOST_OPEN_PASSES;
         kept++) {
        if (kept->ticket != pass->root.ticket)
            continue;
        kept->ticket = 0;
        call.backward.loss = kept->value * call.backward.weight;
        call.flags |= isfinite(kept->value) ? 0 : GS_NONFINITE;
    }
    return call;
}

static void read_value(gs_loss *loss, const term *most_scaled, const gs_stats *root)
{
    double scale = loss->call.backward.scale, value = root ? root->first / scale : NAN;
    bool is_bad = root && !gs_stats_finite(root);
    if (most_scaled && most_scaled->call.term.scalings > 0 && (is_bad || scale < LEAST_EXACT_SCALE)) {
        double unscaled = most_scaled->innermost.loss;
        is_bad &= root && (!isfinite(unscaled) || (root->nan_count > 0 && isfinite(scale)));
        value = is_bad && isfinite(unscaled) ? NAN : unscaled;
    } else if (is_bad && root->nan_count == 0 && loss->factor >= OVERFLOWING_FACTOR) {
        is_bad = false;
    }
    loss->call.flags |= is_bad ? GS_NONFINITE : 0;
    loss->call.backward.loss = value;
}

gs_loss gs_losses_take(gs_losses *self, const gs_backward *pass)
{
    if (pass->declared)
        return (gs_loss){with_kept_loss(self, pass), .factor = 1};
    const root_summary *root = &self->first_root;
    bool is_known = self->roots > 0 && !root->is_unknown;
    gs_loss loss = {pass->call, self->stored_terms, .factor = 1, .is_odd = self->roots > 0 && root->is_odd,
                    .may_be_surrogate = self->roots > 0 && root->may_be_surrogate};
    self->roots = 0;
    if (is_known) {
        loss.call.scaler = root->most_scaled.call.scaler;
        loss.call.backward.scale = root->most_scaled.scale;
        loss.call.backward.repeats = pass->repeats;
        loss.call.backward.terms = self->stored_count;
        loss.factor = root->factor;
        loss.bad_targets = gs_stats_finite(&self->targets) ? NULL : &self->targets;
    }
    read_value(&loss, is_known ? &root->most_scaled : NULL, gs_result(pass->root.ticket));
    return loss;
}
