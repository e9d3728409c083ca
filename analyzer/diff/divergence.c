#include "analyzer/diff/divergence.h"

#include "schemas/logged.h"

/* Each norm is right to 1e-5, whichever kernel measured it. */
static const double NORM_TOLERANCE = 2e-5;

/* A number that went through a float, or through a log's text, is still the same number. */
static const double FLOAT_TOLERANCE = 1e-7;

const aspect_name aspect_names[ASPECTS] = {
    [IN_CALLS] = {"calls", "order of calls"},
    [IN_RANKS] = {"ranks", "ranks"},
    [IN_OPTIMIZER] = {"optimizer", "optimizer"},
    [IN_MICROBATCHES] = {"microbatches", "microbatches"},
    [IN_SCALE] = {"scale", "scale"},
    [IN_LOSS] = {"loss", "loss"},
    [IN_NORM_PRE_UNSCALE] = {"norm_pre_unscale", "scaled norm"},
    [IN_NORM_POST_UNSCALE] = {"norm_post_unscale", "unscaled norm"},
    [IN_SKIPPED] = {"skipped", "outcome"},
    [IN_CLIP_THRESHOLD] = {"clip_threshold", "clip threshold"},
    [IN_NORM_APPLIED] = {"norm_applied", "applied norm"},
    [IN_LEARNING_RATE] = {"learning_rate", "learning rate"},
    [IN_LENGTH] = {"length", "length"},
};

/* False if an earlier update differed in it. */
static bool note(divergence *so_far, aspect in, const record *at, double before, double after)
{
    if (so_far->listed >> in & 1)
        return false;
    so_far->listed |= 1u << in;
    so_far->first[so_far->count++] =
        (difference){in, at->step, at->trainer_step, at->process->rank, at->optimizer, {before, after}};
    return true;
}

static double value_of(const record *update, aspect in)
{
    switch (in) {
    case IN_OPTIMIZER:
        return update->optimizer;
    case IN_MICROBATCHES:
        return update->microbatches >= 0 ? (double)update->microbatches : NAN;
    case IN_SCALE:
        return update->scale;
    case IN_LOSS:
        return update->loss;
    case IN_NORM_PRE_UNSCALE:
        return update->norm_pre_unscale;
    case IN_NORM_POST_UNSCALE:
        return update->norm_post_unscale;
    case IN_SKIPPED:
        return update->skipped;
    case IN_CLIP_THRESHOLD:
        return update->clip_threshold;
    case IN_NORM_APPLIED:
        return update->norm_applied;
    default:
        return update->learning_rate;
    }
}

static bool is_norm(aspect in)
{
    return in == IN_NORM_PRE_UNSCALE || in == IN_NORM_POST_UNSCALE || in == IN_NORM_APPLIED;
}

/* A missing number was either not finite or not recorded, and only the first is a difference. */
static bool was_nonfinite(const record *update, aspect in)
{
    return update->origin && (is_norm(in) || (in == IN_LOSS && update->origin->phase != PHASE_BACKWARD));
}

static void compare_value(divergence *so_far, aspect in, const record *before, const record *after)
{
    double old = value_of(before, in), new = value_of(after, in);
    double tolerance = (is_norm(in) ? NORM_TOLERANCE : FLOAT_TOLERANCE) * fmax(fabs(old), fabs(new));
    bool one_is_missing = !isnan(old) != !isnan(new);
    if (one_is_missing ? was_nonfinite(isnan(old) ? before : after, in) : fabs(old - new) > tolerance)
        note(so_far, in, after, old, new);
}

void divergence_compare(divergence *so_far, const side sides[2])
{
    const round_of_records *before = &sides[0].round, *after = &sides[1].round;
    if (sides[0].ended || sides[1].ended) {
        note(so_far, IN_LENGTH, (sides[0].ended ? after : before)->records[0], !sides[0].ended, !sides[1].ended);
        return;
    }
    so_far->compared += after->records[0]->span;
    bool both_have_calls = sides[0].calls.count > 0 && sides[1].calls.count > 0;
    if (both_have_calls && sides[0].calls.hash != sides[1].calls.hash &&
        note(so_far, IN_CALLS, after->records[0], NAN, NAN)) {
        so_far->calls[0] = sides[0].calls;
        so_far->calls[1] = sides[1].calls;
    }
    if (before->count != after->count)
        note(so_far, IN_RANKS, after->records[0], (double)before->count, (double)after->count);
    for (aspect in = IN_OPTIMIZER; in < IN_LENGTH; in++) {
        for (size_t i = 0; i < before->count && i < after->count; i++)
            compare_value(so_far, in, before->records[i], after->records[i]);
    }
}

/* One row of a log stands for a span of applied updates, so a skip within that span is a difference. */
void divergence_compare_unmatched(divergence *so_far, const side sides[2], int behind)
{
    const record *own = sides[behind].round.records[0], *later = sides[!behind].round.records[0];
    bool was_applied =
        !later->skipped && own->trainer_step > later->trainer_step - later->span && !later->certainty.hides_skips;
    if (own->skipped && was_applied)
        note(so_far, IN_SKIPPED, own, behind == 0, behind == 1);
}
