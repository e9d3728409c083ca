/* All figures here are in bits (log2 of a scale). An update's excess is how far its gradients rise above the trend. */
#include "analyzer/whatif/limits.h"

#include "analyzer/util/series.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

enum {
    LEAST_REACH = 2, /* updates on each side that make the trend; few at first, when gradients change fast */
    MOST_REACH = 12,
    UPDATES_PER_REACH = 4,
    HIDDEN_GRID = 33
};

static const double HIDDEN_GRID_STEP = 0.25;
static const double DEFAULT_SPREAD = 0.5, LEAST_SPREAD = 0.05;
static const double SPREAD_PER_MEDIAN_DEVIATION = 1.48; /* of a normal distribution */
static const double NORMAL_PER_LOGISTIC = 1.7;          /* the logistic curve that is closest to the normal one */
static const double SPIKE_CHANCE = 0.02;                /* that an update overflows whatever the trend */
static const double UNSEEN_CHANCE = 0.1;                /* that the largest gradient is in a tensor with no probe */
static const double UNSEEN_BITS = 1.5;                  /* by how much it then leads, on average */
static const double NOISE_SPREAD = 0.3;                 /* of the peak of gradients that are all noise */
static const double LEAD_DOUBT = 0.25; /* the share by which the lead of one pass over the mean may be off */
static const double PATH_NOISE = 0.5;  /* the share of the spread that other weights draw afresh */
static const double PATH_BIAS = 0.2;   /* bits by which other weights may shift the whole trend */
static const double SPIKE_TAIL = 0.35; /* a spike passes its bound by this share of its height */

typedef struct {
    double excess;
    bool is_bound;
} donor;

/* One optimizer's part of a window. */
typedef struct {
    window *window;
    trend *trend;
    size_t members[WINDOW], count;
    double measured[WINDOW]; /* in order */
    size_t measured_count;
    double level[WINDOW + 1]; /* the trend */
    double scratch[WINDOW];
    donor donors[WINDOW]; /* by excess; those that no scale cures come last */
    size_t donor_count, curable_count;
    double spread;
    double hidden[DRAWS]; /* how far the gradient that overflows first leads the one that was recorded */
} lane;

/* SplitMix64, as a number strictly between 0 and 1. */
static double uniform(uint64_t *state)
{
    uint64_t bits = *state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return ((double)((bits ^ bits >> 31) >> 12) + 0.5) * 0x1p-52;
}

static const observation *member(const lane *of, size_t index)
{
    return &of->window->observations[of->members[index]];
}

static double level_at(const lane *of, size_t index)
{
    return of->level[of->window->limits[of->members[index]].applied];
}

static double bits_of(double scale)
{
    return log2(fmin(fmax(scale, FLT_TRUE_MIN), DBL_MAX));
}

static void gather(lane *into, int number)
{
    into->count = into->measured_count = 0;
    into->trend = &into->window->trends[number];
    into->trend->last = 0;
    for (size_t i = 0; i < into->window->count; i++) {
        const observation *each = &into->window->observations[i];
        if (each->lane != number)
            continue;
        into->members[into->count++] = i;
        into->window->limits[i].applied = into->trend->last;
        into->trend->last += !each->skipped;
        if (each->kind == PEAK_MEASURED)
            into->measured[into->measured_count++] = log2(each->limit);
    }
}

static double median_around(const lane *of, size_t centre)
{
    size_t reach = of->trend->has_carried ? MOST_REACH : LEAST_REACH + centre / UPDATES_PER_REACH;
    reach = reach < MOST_REACH ? reach : MOST_REACH;
    if (!of->trend->has_carried && centre < reach) /* a median of later peaks alone would miss their first fall */
        reach = centre;
    double values[2 * MOST_REACH + 1];
    size_t count = 0;
    for (size_t i = centre > reach ? centre - reach : 0; i <= centre + reach && i < of->measured_count; i++)
        values[count++] = of->measured[i];
    return median_of(values, count);
}

/* With no peak at all, the highest scale that was applied, or else the lowest that overflowed, is all that is known. */
static double level_without_peaks(const lane *of)
{
    double applied = NAN, overflowed = NAN;
    for (size_t i = 0; i < of->count; i++) {
        if (member(of, i)->skipped)
            overflowed = fmin(overflowed, bits_of(member(of, i)->scale) - 1);
        else
            applied = fmax(applied, bits_of(member(of, i)->scale) + 1);
    }
    return of->trend->has_carried ? of->trend->carried : isnan(applied) ? overflowed : applied;
}

static void fit_trend(lane *of)
{
    double level = of->measured_count > 0 ? median_around(of, 0) : level_without_peaks(of);
    size_t measured = 0, applied = 0;
    for (size_t i = 0; i < of->count; i++) {
        if (member(of, i)->kind == PEAK_MEASURED)
            level = median_around(of, measured++);
        if (!member(of, i)->skipped)
            of->level[applied++] = level;
    }
    of->level[applied] = of->trend->carried = level;
    of->trend->has_carried = true;
    for (size_t i = 0; i <= applied; i++)
        of->trend->limit[i] = exp2(of->level[i]);
}

static void fit_spread(lane *of)
{
    size_t count = 0;
    for (size_t i = 1; i < of->measured_count; i++)
        of->scratch[count++] = fabs(of->measured[i] - of->measured[i - 1]) / M_SQRT2;
    double spread = count > LEAST_REACH ? SPREAD_PER_MEDIAN_DEVIATION * median_of(of->scratch, count) : DEFAULT_SPREAD;
    of->spread = fmax(spread, LEAST_SPREAD);
}

/* A recorded peak is of the mean over microbatches and ranks. One pass's is the same if they all agree, and larger by
 * the root of their number, and by the luck of the largest, if they are noise; the spread tells which. */
static double lead_of_one_pass(const lane *of)
{
    double passes = (double)member(of, 0)->microbatches * member(of, 0)->ranks;
    double noise = fmin(of->spread / NOISE_SPREAD, 1);
    double luck = fmin(of->spread * sqrt(passes), NOISE_SPREAD) * sqrt(log(passes) / 2);
    return log2(1 + (passes - 1) * noise * noise) / 2 + luck;
}

static double prior_of_hidden(const lane *of, double bits)
{
    double lead = lead_of_one_pass(of), width = fmax(LEAD_DOUBT * lead, HIDDEN_GRID_STEP / 3);
    double averaged = exp(-pow((bits - lead) / width, 2) / 2) / (width * sqrt(2 * M_PI));
    return (1 - UNSEEN_CHANCE) * averaged + UNSEEN_CHANCE * exp(-bits / UNSEEN_BITS) / UNSEEN_BITS;
}

/* An applied update rules out a lead that would have overflowed, and an overflow favours one that explains it. */
static double log_likelihood_of_hidden(const lane *of, double bits, const double *headroom)
{
    double sum = 0;
    for (size_t i = 0; i < of->count; i++) {
        if (member(of, i)->kind == PEAK_MEASURED && bits > headroom[i]) {
            sum -= (bits - headroom[i]) / LEAST_SPREAD;
        } else if (member(of, i)->kind == PEAK_OVERFLOWED) {
            double chance = 1 / (1 + exp(NORMAL_PER_LOGISTIC * (headroom[i] - bits) / of->spread));
            sum += log(SPIKE_CHANCE + (1 - SPIKE_CHANCE) * chance);
        }
    }
    return sum;
}

static void fit_hidden(lane *of)
{
    for (size_t i = 0; i < of->count; i++) {
        const observation *each = member(of, i);
        of->scratch[i] = (each->kind == PEAK_MEASURED ? log2(each->limit) : level_at(of, i)) - bits_of(each->scale);
    }
    double weights[HIDDEN_GRID], best = -INFINITY, total = 0;
    for (int i = 0; i < HIDDEN_GRID; i++) {
        double bits = i * HIDDEN_GRID_STEP;
        weights[i] = log(prior_of_hidden(of, bits)) + log_likelihood_of_hidden(of, bits, of->scratch);
        best = fmax(best, weights[i]);
    }
    for (int i = 0; i < HIDDEN_GRID; i++)
        weights[i] = total += exp(weights[i] - best);
    for (int draw = 0, i = 0; draw < DRAWS; draw++) {
        while (i < HIDDEN_GRID - 1 && weights[i] < total * (draw + 0.5) / DRAWS)
            i++;
        of->hidden[draw] = i * HIDDEN_GRID_STEP;
    }
}

static int by_excess(const void *a, const void *b)
{
    const donor *first = a, *second = b;
    int order = (first->excess > second->excess) - (first->excess < second->excess);
    return order ? order : first->is_bound - second->is_bound;
}

static void list_donors(lane *of)
{
    of->donor_count = of->curable_count = 0;
    for (size_t i = 0; i < of->count; i++) {
        const observation *each = member(of, i);
        donor *next = &of->donors[of->donor_count];
        if (each->kind == PEAK_MEASURED)
            *next = (donor){level_at(of, i) - log2(each->limit), false};
        else if (each->kind == PEAK_OVERFLOWED)
            *next = (donor){level_at(of, i) - of->hidden[DRAWS / 2] - bits_of(each->scale), true};
        else if (each->kind == PEAK_INCURABLE && each->in_backward)
            *next = (donor){INFINITY, false};
        else
            continue;
        of->donor_count++;
        of->curable_count += each->kind != PEAK_INCURABLE;
    }
    qsort(of->donors, of->donor_count, sizeof *of->donors, by_excess);
}

static size_t first_donor_above(const lane *of, double bound)
{
    size_t low = 0, high = of->donor_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (of->donors[middle].excess > bound)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* An overflow is like any other update that is known to have passed its bound, as in a Kaplan-Meier estimate. */
static double draw_excess(const lane *of, double bound, bool may_be_incurable, uint64_t *random)
{
    size_t end = may_be_incurable ? of->donor_count : of->curable_count;
    for (size_t first; (first = first_donor_above(of, bound)) < end;) {
        const donor *like = &of->donors[first + (size_t)(uniform(random) * (double)(end - first))];
        if (!like->is_bound)
            return like->excess;
        bound = like->excess;
    }
    return bound - log(uniform(random)) * fmax(of->spread / 2, SPIKE_TAIL * bound);
}

static double draw_limit(const lane *of, size_t index, int draw, uint64_t *random)
{
    const observation *each = member(of, index);
    if (each->kind == PEAK_INCURABLE)
        return 0;
    double usual = level_at(of, index) - of->hidden[draw];
    if (each->kind == PEAK_OVERFLOWED) {
        double excess = draw_excess(of, usual - bits_of(each->scale), each->may_be_incurable, random);
        return fmin(exp2(usual - excess), each->scale);
    }
    /* Nothing is known of the updates after a ruin, so one draw takes the worst. */
    if (each->kind == PEAK_AFTER_RUIN)
        return draw == 0 ? 0 : exp2(usual);
    double limit = each->kind == PEAK_MEASURED ? each->limit * exp2(-of->hidden[draw]) : exp2(usual);
    return fmax(limit, nextafter(each->scale, INFINITY));
}

static void draw_limits(const lane *of, size_t index)
{
    limits *out = &of->window->limits[of->members[index]];
    uint64_t random = (uint64_t)member(of, index)->step << 32;
    for (int draw = 0; draw < DRAWS; draw++) {
        out->exact[draw] = draw_limit(of, index, draw, &random);
        double chance = uniform(&random), noise = log(chance / (1 - chance)) / NORMAL_PER_LOGISTIC;
        double bias = PATH_BIAS * (1 - 2.0 * draw / (DRAWS - 1));
        out->parted[draw] = out->exact[draw] * exp2(bias + PATH_NOISE * of->spread * noise);
    }
}

void limits_estimate(window *of)
{
    lane *part = allocate(1, sizeof *part);
    part->window = of;
    for (int number = 0; number < LANES; number++) {
        gather(part, number);
        if (part->count == 0)
            continue;
        fit_trend(part);
        fit_spread(part);
        fit_hidden(part);
        list_donors(part);
        for (size_t i = 0; i < part->count; i++)
            draw_limits(part, i);
    }
    free(part);
}
