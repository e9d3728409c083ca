#include "analyzer/import/ranks.h"

#include <float.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_RANK_DIGITS = 5, EXPONENTS = DBL_MAX_EXP - DBL_MIN_EXP + DBL_MANT_DIG + 2 };

/* A number of a rank's size, if `ending` follows it. */
static int rank_at(const char *at, const char *ending)
{
    size_t digits = at ? strspn(at, "0123456789") : 0;
    bool fits = digits > 0 && digits <= MOST_RANK_DIGITS && strncmp(at + digits, ending, strlen(ending)) == 0;
    return fits ? (int)strtol(at, NULL, 10) : -1;
}

int rank_of_line(const char *line)
{
    static const char *const labels[][2] = {{"[rank", "]"}, {"Rank ", ""}, {"[default", "]"}, {"[1,", "]<std"}};
    int rank = rank_at(line + strspn(line, " "), ": ");
    for (size_t i = 0; rank < 0 && i < COUNT_OF(labels); i++) {
        const char *label = strstr(line, labels[i][0]);
        rank = rank_at(label ? label + strlen(labels[i][0]) : NULL, labels[i][1]);
    }
    return rank;
}

static int exponent_of(const event *skip)
{
    return skip->scale > 0 && isfinite(skip->scale) ? DBL_MAX_EXP - ilogb(skip->scale) : 0;
}

/* The lowest rank that prints skips. */
typedef struct {
    int rank;
    bool prints_progress, prints_exponent[EXPONENTS];
} lead_rank;

static void find_lead(const training_log *log, lead_rank *lead)
{
    const event *events = log->events.items;
    *lead = (lead_rank){.rank = INT_MAX};
    for (size_t i = 0; i < log->events.count; i++)
        if (events[i].kind == EVENT_SKIP && events[i].rank >= 0 && events[i].rank < lead->rank)
            lead->rank = events[i].rank;
    for (size_t i = 0; i < log->events.count; i++) {
        lead->prints_progress |= events[i].rank == lead->rank && events[i].kind == EVENT_PROGRESS;
        lead->prints_exponent[exponent_of(&events[i])] |= events[i].rank == lead->rank && events[i].kind == EVENT_SKIP;
    }
}

/* A skip at a scale that the lead never prints is no copy, whatever its label. Progress may come from another rank:
 * Megatron's is from the last. */
static bool is_copy(const event *each, const lead_rank *lead, const event *last_progress)
{
    if (each->kind == EVENT_SKIP)
        return each->rank > lead->rank && lead->prints_exponent[exponent_of(each)];
    if (each->rank > lead->rank && lead->prints_progress)
        return each->kind != EVENT_GAVE_UP;
    return each->kind == EVENT_PROGRESS && each->rank != last_progress->rank && each->count <= last_progress->count;
}

static void keep_lead_rank(training_log *log)
{
    lead_rank lead;
    find_lead(log, &lead);
    event progress = {.count = -1};
    size_t kept = 0;
    for (size_t i = 0; i < log->events.count; i++) {
        event each = log->events.items[i];
        if (is_copy(&each, &lead, &progress))
            continue;
        progress = each.kind == EVENT_PROGRESS || each.kind == EVENT_START ? each : progress;
        log->events.items[kept++] = each;
    }
    log->events.count = kept;
}

static bool same_skip(const event *a, const event *b)
{
    return a && a->scaler == b->scaler && same_number(a->scale, b->scale) && same_number(a->attempted, b->attempted);
}

/* One rank repeats a line too, when the scale has grown back or is at its floor, but not every line. The last may
 * have lost copies to the end of the log. */
static int64_t copies_of_each_skip(const training_log *log)
{
    const event *last = NULL;
    int64_t repeats = 0, fewest = INT64_MAX;
    bool some_are_neighbours = false;
    for (size_t i = 0; i < log->events.count; i++) {
        const event *each = &log->events.items[i];
        if (each->kind != EVENT_SKIP)
            continue;
        bool is_repeat = same_skip(last, each);
        some_are_neighbours |= is_repeat && each->line - last->line <= 1 && each->scale > 1;
        fewest = last && !is_repeat && repeats < fewest ? repeats : fewest;
        repeats = is_repeat ? repeats + 1 : 1;
        last = each;
    }
    return !some_are_neighbours ? 1 : fewest < INT64_MAX ? fewest : repeats;
}

void merge_ranks(training_log *log)
{
    keep_lead_rank(log);
    int64_t copies = copies_of_each_skip(log), repeats = 0;
    if (copies == 1)
        return;
    log_note(log, "Each overflow line comes %lld times, which was read as one skip on %lld ranks.", (long long)copies,
             (long long)copies);
    event last = {0};
    size_t kept = 0;
    for (size_t i = 0; i < log->events.count; i++) {
        event each = log->events.items[i];
        if (each.kind == EVENT_SKIP) {
            repeats = last.kind == EVENT_SKIP && same_skip(&last, &each) ? repeats + 1 : 0;
            last = each;
        }
        if (each.kind != EVENT_SKIP || repeats % copies == 0)
            log->events.items[kept++] = each;
    }
    log->events.count = kept;
}
