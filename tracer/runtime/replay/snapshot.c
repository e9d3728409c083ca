#include "tracer/runtime/replay/snapshot.h"

#include "tracer/runtime/recorder.h"

#include <math.h>
#include <string.h>

/* A few roundings of each type, and the magnitude under which its subnormals make a ratio meaningless. */
static const struct {
    double tolerance, smallest;
} precision[] = {
    [GS_F16] = {4e-3, 1e-3}, [GS_BF16] = {2e-2, 1e-36}, [GS_F32] = {2e-5, 1e-36}, [GS_F64] = {2e-5, 1e-300}};

/* A mask also lowers a tensor's peak, but not by this factor. */
static const double DEEP_CUT = 16;

gs_totals gs_totals_times(gs_totals totals, double factor)
{
    if (totals.present > 0 && !isfinite(factor) && !totals.nonfinite) {
        totals.nonfinite = true;
        totals.inf_count = totals.nan_count = -1;
    }
    totals.norm = totals.nonfinite ? NAN : totals.norm * factor;
    totals.peak = totals.nonfinite ? NAN : totals.peak * factor;
    return totals;
}

gs_totals gs_snapshot_totals(const gs_snapshot *snapshot)
{
    gs_totals totals = {0};
    double squares = 0, infs = 0, nans = 0, zeros = 0;
    for (size_t i = 0; i < snapshot->gradients.count; i++) {
        const gs_gradient *gradient = &snapshot->gradients.items[i];
        totals.present += gradient->present;
        totals.peak = gradient->stats.peak > totals.peak ? gradient->stats.peak : totals.peak;
        squares += gradient->stats.norm * gradient->stats.norm * gradient->share;
        infs += (double)gradient->stats.inf_count;
        nans += (double)gradient->stats.nan_count;
        zeros += (double)gradient->stats.zero_count;
    }
    totals.nonfinite = infs + nans > 0;
    totals.inf_count = snapshot->unreadable || infs >= (double)GS_UNCOUNTED ? -1 : (int64_t)infs;
    totals.nan_count = snapshot->unreadable || nans >= (double)GS_UNCOUNTED ? -1 : (int64_t)nans;
    totals.zero_count = snapshot->unreadable || zeros >= (double)GS_UNCOUNTED ? -1 : (int64_t)zeros;
    totals.norm = snapshot->unreadable ? NAN : sqrt(squares);
    totals.peak = snapshot->unreadable ? NAN : totals.peak;
    return gs_totals_times(totals, snapshot->factor);
}

double gs_snapshot_unshared_norm(const gs_snapshot *snapshot)
{
    double squares = 0;
    for (size_t i = 0; i < snapshot->gradients.count; i++)
        squares += snapshot->gradients.items[i].stats.norm * snapshot->gradients.items[i].stats.norm;
    return sqrt(squares) * snapshot->factor;
}

double gs_snapshot_fp16_peak(const gs_snapshot *snapshot)
{
    double peak = NAN, tied_peak = 0;
    for (size_t i = 0; i < snapshot->gradients.count; i++) {
        const gs_gradient *gradient = &snapshot->gradients.items[i];
        if (!gs_stats_finite(&gradient->stats))
            return NAN;
        if (gradient->stats.peak <= peak)
            continue;
        const gs_tensor_info *info = gs_tensor_named(gradient->tensor);
        if (info->used_in_fp16 || !gs_module(info->module)->computes_wide)
            peak = fmax(peak, gradient->stats.peak);
        else if (info->tied)
            tied_peak = fmax(tied_peak, gradient->stats.peak);
    }
    /* An embedding that is also the head computes in fp16 there, if anything does. */
    peak = tied_peak > peak ? tied_peak : peak;
    return snapshot->unreadable ? NAN : peak * snapshot->factor;
}

/* A tied weight also has a gradient from the far end of the model, so it says nothing of where the trouble began. */
static uint64_t nearness_to_loss(const gs_gradient *gradient)
{
    const gs_tensor_info *info = gs_tensor_named(gradient->tensor);
    return info->tied ? 0 : 1 + gs_module(info->module)->order;
}

const gs_gradient *gs_snapshot_frontier(const gs_snapshot *snapshot)
{
    const gs_gradient *frontier = NULL;
    for (size_t i = 0; i < snapshot->gradients.count; i++) {
        const gs_gradient *gradient = &snapshot->gradients.items[i];
        if (!gs_stats_finite(&gradient->stats) &&
            (!frontier || nearness_to_loss(gradient) >= nearness_to_loss(frontier)))
            frontier = gradient;
    }
    return frontier;
}

static bool close_to(double a, double b, double tolerance)
{
    return fabs(a - b) <= tolerance * fmax(fabs(a), fabs(b));
}

static bool is_zero(const gs_stats *stats)
{
    return stats->peak == 0 && gs_stats_finite(stats);
}

/* What all the changed tensors have in common. */
typedef struct {
    int same, zeroed, changed, appeared;
    bool one_ratio, one_peak, one_norm, cut_deeply;
    double ratio, peak, norm;
    double largest_unchanged_peak;
} differences;

static void add_difference(differences *all, const gs_stats *was, double factor, const gs_gradient *now)
{
    gs_dtype dtype = gs_tensor_named(now->tensor)->dtype;
    double tolerance = precision[dtype].tolerance, norm = was->norm * factor, peak = was->peak * factor;
    bool vanishing = peak < precision[dtype].smallest && now->stats.peak < precision[dtype].smallest;
    if (is_zero(was) || vanishing) {
        all->appeared += !vanishing && !is_zero(&now->stats);
    } else if (close_to(norm, now->stats.norm, tolerance) && close_to(peak, now->stats.peak, tolerance)) {
        all->same++;
        all->largest_unchanged_peak = fmax(all->largest_unchanged_peak, peak);
    } else if (is_zero(&now->stats)) {
        all->zeroed++;
    } else if (now->stats.peak >= precision[dtype].smallest) {
        double ratio = now->stats.norm / norm;
        if (all->changed++ == 0) {
            all->ratio = ratio;
            all->peak = now->stats.peak;
            all->norm = now->stats.norm;
        }
        all->one_ratio &= close_to(ratio, all->ratio, tolerance) && close_to(ratio * peak, now->stats.peak, tolerance);
        all->one_peak &= close_to(now->stats.peak, all->peak, tolerance) && now->stats.peak < peak;
        all->cut_deeply |= now->stats.peak * DEEP_CUT < peak;
        all->one_norm &= close_to(now->stats.norm, all->norm, tolerance);
    }
}

static gs_edit_shape shape_of(const differences *all, gs_call *edit)
{
    if (all->appeared > 0 || all->changed == 0)
        return GS_EDIT_OTHER;
    if (all->one_ratio) {
        edit->edit.ratio = all->ratio;
        edit->edit.bound = all->norm;
        return all->same == 0 ? GS_EDIT_UNIFORM : GS_EDIT_SOME;
    }
    bool none_above = all->largest_unchanged_peak <= all->peak * (1 + precision[GS_F16].tolerance);
    if (all->one_peak && (all->cut_deeply || (all->changed > 1 && none_above))) {
        edit->edit.bound = all->peak;
        return GS_EDIT_CLAMPED;
    }
    if (all->one_norm && all->changed > 1) {
        edit->edit.bound = all->norm;
        return GS_EDIT_NORMALISED;
    }
    return GS_EDIT_OTHER;
}

static gs_change compare_finite(const gs_snapshot *before, const gs_snapshot *after, gs_call *edit)
{
    differences all = {.one_ratio = true, .one_peak = true, .one_norm = true};
    if (before->gradients.count == after->gradients.count) {
        for (size_t i = 0; i < after->gradients.count; i++)
            add_difference(&all, &before->gradients.items[i].stats, before->factor, &after->gradients.items[i]);
    } else {
        /* Master weights in one flat tensor: only the totals can be compared. */
        gs_totals was = gs_snapshot_totals(before), now = gs_snapshot_totals(after);
        gs_gradient whole = {.stats = {.norm = now.norm, .peak = now.peak}};
        add_difference(&all, &(gs_stats){.norm = was.norm, .peak = was.peak}, 1, &whole);
    }
    if (all.changed + all.appeared == 0)
        return all.zeroed ? GS_PARTLY_ZEROED : GS_UNCHANGED;
    edit->detail = (int)shape_of(&all, edit);
    return GS_EDITED;
}

/* Of the finite elements. */
static double sum_of_norms(const gs_snapshot *snapshot)
{
    double sum = 0;
    for (size_t i = 0; i < snapshot->gradients.count; i++)
        sum += snapshot->gradients.items[i].stats.norm;
    return sum;
}

gs_change gs_snapshot_compare(const gs_snapshot *before, const gs_snapshot *after, gs_call *edit)
{
    gs_totals was = gs_snapshot_totals(before), now = gs_snapshot_totals(after);
    edit->detail = GS_EDIT_OTHER;
    edit->edit.before = was.norm;
    edit->edit.after = now.norm;
    edit->edit.ratio = now.norm / was.norm;
    if (now.peak == 0)
        return was.peak == 0 && now.present >= was.present ? GS_UNCHANGED : GS_ZEROED;
    if (was.peak == 0) {
        edit->detail = GS_EDIT_ASSIGNED;
        return GS_EDITED;
    }
    if (was.nonfinite && now.nonfinite)
        return before->factor != 1 || sum_of_norms(before) == sum_of_norms(after) ? GS_UNCHANGED : GS_EDITED;
    if (was.nonfinite || now.nonfinite || before->unreadable || after->unreadable)
        return GS_EDITED;
    return compare_finite(before, after, edit);
}

bool gs_snapshot_is_clamped(const gs_snapshot *snapshot)
{
    gs_totals totals = gs_snapshot_totals(snapshot);
    const gs_stats *first = NULL;
    int at_the_peak = 1;
    for (size_t i = 0; i < snapshot->gradients.count; i++) {
        const gs_stats *stats = &snapshot->gradients.items[i].stats;
        if (stats->peak != totals.peak)
            continue;
        first = first ? first : stats;
        at_the_peak += stats->norm != first->norm; /* two biases that are added get the very same gradient */
    }
    return at_the_peak > 1 && 2 * at_the_peak > totals.present;
}

void gs_snapshot_copy(gs_snapshot *to, const gs_snapshot *from)
{
    to->gradients.count = GS_RESERVE(to->gradients, from->gradients.count) ? from->gradients.count : 0;
    if (to->gradients.count > 0)
        memcpy(to->gradients.items, from->gradients.items, to->gradients.count * sizeof(gs_gradient));
    to->unreadable = from->unreadable;
    to->factor = from->factor;
}
