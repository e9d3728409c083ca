#include "analyzer/import/trainings.h"

#include <math.h>

/* Growing back this far takes thousands of clean steps, which a scale that has just fallen to 1 does not get. */
static const double FRESH_START_RATIO = 0x1p10;

/* Without a line that says so, a new training shows as a count that goes back, or a collapsed scale that leaps up.
 * Its own opening skips come before its first count, and begin where the scale last rose. */
static const event *end_of_training(const event *first, const event *end, int scaler)
{
    const event *last_rise = NULL;
    int64_t count = -1;
    double scale = NAN;
    bool has_begun = false, has_given_up = false;
    for (const event *each = first; each < end; each++) {
        if (each->kind == EVENT_START && has_begun)
            return each;
        if (each->kind == EVENT_PROGRESS && each->is_uncounted && has_given_up)
            return each;
        if (each->kind == EVENT_PROGRESS && each->count < count)
            return last_rise ? last_rise : each;
        if (each->kind == EVENT_PROGRESS && each->count > count) {
            count = each->count;
            scale = each->scale > 0 ? each->scale : scale;
            last_rise = NULL;
        } else if (each->kind == EVENT_SKIP && each->scaler == scaler) {
            if (each->scale > scale && (has_given_up || (scale <= 1 && each->scale >= scale * FRESH_START_RATIO)))
                return each;
            last_rise = each->scale >= scale ? each : last_rise;
            scale = each->scale;
        }
        has_given_up |= each->kind == EVENT_GAVE_UP;
        has_begun |= each->kind == EVENT_PROGRESS || each->kind == EVENT_SKIP;
    }
    return end;
}

/* If the log does not say, a first count far beyond its usual interval means that it begins in mid-run. */
static int64_t start_count_of(const event *first, const event *end)
{
    int64_t stated = -1, first_count = -1, count = -1, longest = 0;
    for (const event *each = first; each < end; each++) {
        if (each->kind == EVENT_START && each->count >= 0)
            stated = each->count;
        if (each->kind != EVENT_PROGRESS)
            continue;
        if (each->is_uncounted)
            return 0;
        longest = count >= 0 && each->count - count > longest ? each->count - count : longest;
        count = each->count;
        first_count = first_count < 0 ? count : first_count;
    }
    if (stated >= 0 && (first_count < 0 || stated <= first_count))
        return stated;
    return longest > 0 && first_count > 2 * longest ? first_count - longest : 0;
}

training training_at(const event *first, const event *end, int scaler)
{
    end = end_of_training(first, end, scaler);
    return (training){first, end, start_count_of(first, end)};
}
