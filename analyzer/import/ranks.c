#include "analyzer/import/ranks.h"

#include "analyzer/import/engines.h"
#include "analyzer/import/formats.h"

#include <float.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_RANK_DIGITS = 5,
    EXPONENTS = DBL_MAX_EXP - DBL_MIN_EXP + DBL_MANT_DIG + 2,
    SLOTS = (MOST_LOG_SCALERS + 1) * EXPONENTS, /* one for each scaler and scale */
    LEAST_SCALES = 3                            /* whose counts of lines do not share a divisor by chance */
};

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
 * have lost copies to the end of the log. No copy comes after an applied update, for which all ranks have met. */
static int64_t copies_of_each_skip(const training_log *log)
{
    const event *last = NULL;
    int64_t repeats = 0, fewest = INT64_MAX, count = -1;
    bool some_are_neighbours = false, has_applied = false;
    for (size_t i = 0; i < log->events.count; i++) {
        const event *each = &log->events.items[i];
        if (each->kind == EVENT_PROGRESS) {
            has_applied |= log->format->counts_applied_only && each->count > count;
            count = each->count;
        }
        if (each->kind != EVENT_SKIP)
            continue;
        bool is_repeat = !has_applied && same_skip(last, each);
        has_applied = false;
        some_are_neighbours |= is_repeat && each->line - last->line <= 1 && each->scale > 1;
        fewest = last && !is_repeat && repeats < fewest ? repeats : fewest;
        repeats = is_repeat ? repeats + 1 : 1;
        last = each;
    }
    return !some_are_neighbours ? 1 : fewest < INT64_MAX ? fewest : repeats;
}

static size_t slot_of(const event *skip)
{
    return (size_t)skip->scaler * EXPONENTS + (size_t)exponent_of(skip);
}

static int64_t common_divisor(int64_t a, int64_t b)
{
    while (b > 0) {
        int64_t rest = a % b;
        a = b, b = rest;
    }
    return a;
}

/* Where a rank lags, its copies lie among the others' later lines: the scale seems to step back from one line to the
 * very next, and each scale still comes a multiple of the ranks. The last and the lowest may have lost copies. One
 * training that was run twice looks the same, so this is only for apex, where every rank prints without a label. */
static int64_t copies_out_of_order(const training_log *log)
{
    int64_t *lines = allocate(SLOTS, sizeof *lines), copies = 0, scales = 0;
    const event *last = NULL, *lowest = NULL;
    bool steps_back = false;
    for (const event *each = log->events.items; each < log->events.items + log->events.count; each++) {
        if (each->kind != EVENT_SKIP)
            continue;
        steps_back |= last && each->line - last->line <= 1 && each->scaler == last->scaler && each->scale > last->scale;
        lines[slot_of(each)]++;
        lowest = !lowest || each->scale < lowest->scale ? each : lowest;
        last = each;
    }
    for (size_t slot = 0; steps_back && slot < SLOTS; slot++) {
        if (lines[slot] > 0 && slot != slot_of(last) && slot != slot_of(lowest)) {
            copies = common_divisor(copies, lines[slot]);
            scales++;
        }
    }
    free(lines);
    return scales >= LEAST_SCALES ? copies : 1;
}

void merge_ranks(training_log *log)
{
    keep_lead_rank(log);
    if (separate_engines(log))
        return;
    int64_t copies = copies_of_each_skip(log);
    bool are_in_order = copies > 1;
    copies = are_in_order || log->format != &apex_format ? copies : copies_out_of_order(log);
    if (copies == 1)
        return;
    log_note(log, "Each overflow line comes %lld times, which was read as one skip on %lld ranks.", (long long)copies,
             (long long)copies);
    int64_t *seen = allocate(SLOTS, sizeof *seen);
    event last = {0};
    size_t kept = 0;
    for (size_t i = 0; i < log->events.count; i++) {
        event each = log->events.items[i];
        if (each.kind == EVENT_SKIP) {
            if (are_in_order && !same_skip(&last, &each))
                seen[slot_of(&each)] = 0;
            last = each;
        }
        if (each.kind != EVENT_SKIP || seen[slot_of(&each)]++ % copies == 0)
            log->events.items[kept++] = each;
    }
    log->events.count = kept;
    free(seen);
}
