#include "analyzer/import/engines.h"

#include <math.h>

typedef struct {
    double scale;      /* after its last overflow */
    int64_t skips;     /* so far */
    const event *next; /* its next progress, or NULL */
} engine;

/* The engines print in turn, so the nth line for a step is the nth engine's. Gives how many there are: 1 if lines of
 * one step never differ, or if progress is not of DeepSpeed's `step=, skipped=` kind. */
static int number_progress(training_log *log, bool is_for_good)
{
    const event *last = NULL;
    int turn = 0, engines = 1;
    bool differ = false;
    for (size_t i = 0; i < log->events.count; i++) {
        event *each = &log->events.items[i];
        last = each->kind == EVENT_START ? NULL : last;
        if (each->kind != EVENT_PROGRESS)
            continue;
        turn = last && last->count == each->count ? turn + 1 : 0;
        if (!each->skips_add_up || turn == MOST_LOG_SCALERS)
            return 1;
        differ |= turn > 0 && (each->skips != last->skips || !same_number(each->learning_rate, last->learning_rate));
        engines = turn < engines ? engines : turn + 1;
        each->scaler = is_for_good ? turn : each->scaler;
        last = each;
    }
    return differ ? engines : 1;
}

static const event *next_progress(const event *from, const event *end, int scaler)
{
    while (from < end && (from->kind != EVENT_PROGRESS || from->scaler != scaler))
        from++;
    return from < end ? from : NULL;
}

/* An overflow fits best an engine whose next count has room for it. Then one that is at its scale, one whose scale is
 * not known yet, and one that may have grown to it, in that order. */
static int fit(const engine *candidate, const event *skip)
{
    enum { GROWN = 1, UNKNOWN, SAME, COUNTED };
    int by_scale = candidate->scale == skip->attempted ? SAME
                   : isnan(candidate->scale)           ? UNKNOWN
                                                       : GROWN * (candidate->scale < skip->attempted);
    return by_scale + (!candidate->next || candidate->next->skips > candidate->skips ? COUNTED : 0);
}

/* The engine that gives up is the one with the lowest scale. */
static int owner_of(const engine *engines, int count, const event *each)
{
    int best = 0;
    for (int i = 1; i < count; i++) {
        bool is_better = each->kind == EVENT_SKIP
                             ? fit(&engines[i], each) > fit(&engines[best], each)
                             : engines[i].scale < engines[best].scale || isnan(engines[best].scale);
        best = is_better ? i : best;
    }
    return best;
}

bool separate_engines(training_log *log)
{
    int count = number_progress(log, false);
    if (count == 1)
        return false;
    number_progress(log, true);
    engine engines[MOST_LOG_SCALERS] = {0};
    const event *end = log->events.items + log->events.count;
    for (int i = 0; i < count; i++)
        engines[i] = (engine){.scale = NAN, .next = next_progress(log->events.items, end, i)};
    for (event *each = log->events.items; each < end; each++) {
        if (each->kind == EVENT_SKIP || each->kind == EVENT_GAVE_UP)
            each->scaler = owner_of(engines, count, each);
        engine *own = &engines[each->scaler];
        if (each->kind == EVENT_SKIP)
            *own = (engine){each->scale, own->skips + 1, own->next};
        else if (each->kind == EVENT_PROGRESS)
            *own = (engine){own->scale, each->skips, next_progress(each + 1, end, each->scaler)};
    }
    log->has_engines = true;
    log_note(log, "%d engines print to this log. Each overflow was given to the one whose scale and count it fits.",
             count);
    return true;
}
