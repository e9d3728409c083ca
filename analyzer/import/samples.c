#include "analyzer/import/samples.h"

#include <math.h>

enum { LEAST_ONES = 5 /* hysteresis may give fewer skips in a row for one back-off */ };

/* fairseq's first scale, which is the lowest that any scaler starts at. An image's scale is a smaller power of two. */
static const double LOWEST_FIRST_SCALE = 128;

sample sample_at(int64_t line, int64_t step)
{
    sample row = {.line = line, .step = step};
    for (role each = 0; each < NUMBER_ROLES; each++)
        row.values[each] = NAN;
    return row;
}

bool sample_has(const sample *row, role wanted)
{
    return row->written & 1u << wanted;
}

void sample_set(sample *row, role which, double value)
{
    row->values[which] = value;
    row->written |= 1u << which;
}

bool samples_have(const sample_list *rows, role wanted)
{
    for (size_t i = 0; i < rows->count; i++)
        if (sample_has(&rows->items[i], wanted))
            return true;
    return false;
}

void samples_settle_scale(training_log *log, sample_list *rows, const known_name *name, const char *written_name)
{
    unsigned traits = name ? name->traits : 0;
    bool are_powers = true, had_some = samples_have(rows, ROLE_SCALE);
    double highest = 0;
    for (size_t i = 0; i < rows->count; i++) {
        double *scale = &rows->items[i].values[ROLE_SCALE];
        *scale = traits & NAME_OF_LOG2 ? exp2(*scale) : *scale;
        *scale = *scale >= 0 && isfinite(*scale) ? *scale : NAN;
        are_powers &= !(*scale > 0) || is_power_of_two(*scale);
        highest = fmax(highest, *scale);
    }
    bool has_other_use = samples_have(rows, ROLE_LOSS) || samples_have(rows, ROLE_NORM);
    bool is_doubtful = (traits & NAME_IS_VAGUE) && !samples_have(rows, ROLE_SKIPS) && has_other_use;
    /* Some trainers log a scale of 0 when they use none. */
    bool is_scale = is_doubtful ? are_powers && highest >= LOWEST_FIRST_SCALE : highest > 0 || !has_other_use;
    for (size_t i = 0; i < rows->count; i++) {
        sample *row = &rows->items[i];
        if (!is_scale || isnan(row->values[ROLE_SCALE])) {
            row->values[ROLE_SCALE] = NAN;
            row->written &= ~(1u << ROLE_SCALE);
        }
    }
    if (had_some && !is_scale)
        log_note(log, "The values of '%.80s' do not look like a loss scale, and were left out.", written_name);
}

void sample_copy_to(const sample *row, event *progress)
{
    progress->learning_rate = row->values[ROLE_RATE];
    set_loss(progress, row->values[ROLE_LOSS], sample_has(row, ROLE_LOSS));
    set_norm(progress, row->values[ROLE_NORM], sample_has(row, ROLE_NORM));
}

void samples_add_uncounted(training_log *to, const sample_list *rows)
{
    for (size_t i = 0; i < rows->count; i++) {
        const sample *row = &rows->items[i];
        if (i > 0 && row->values[ROLE_EPOCH] < row[-1].values[ROLE_EPOCH])
            log_add(to, EVENT_START, row->line);
        event *progress = log_add_uncounted(to, row->line);
        progress->scale = row->values[ROLE_SCALE];
        sample_copy_to(row, progress);
    }
}

/* Between two scales, a row without one would hide a fall. */
static void tidy(sample_list *steps, bool shows_skips)
{
    sample *rows = steps->items;
    size_t count = 0;
    bool newest_first = true;
    for (size_t i = 0; i < steps->count; i++) {
        if (shows_skips ? isnan(rows[i].values[ROLE_SCALE]) && !sample_has(&rows[i], ROLE_SKIPS)
                        : !sample_has(&rows[i], ROLE_LOSS) && !sample_has(&rows[i], ROLE_NORM))
            continue;
        newest_first &= count == 0 || rows[i].step < rows[count - 1].step;
        rows[count++] = rows[i];
    }
    steps->count = count;
    for (size_t i = 0; newest_first && i < count / 2; i++) {
        sample swapped = rows[i];
        rows[i] = rows[count - 1 - i];
        rows[count - 1 - i] = swapped;
    }
}

typedef enum { SKIPS_FLAGGED, SKIPS_PER_ROW, SKIPS_SO_FAR } skip_style;

/* A column that goes from 0 to 1 and stays there may be a total of one skip, or flag a spiral. A spiral would take
 * the scale down again, or be at a floor of 1 or a fixed scale, and would leave no finite norm. */
static bool totals_one_skip(const sample *rows, size_t count)
{
    size_t ones = 0, back_offs = 0;
    bool has_norms = false;
    for (size_t i = 0; i < count; i++) {
        has_norms |= isfinite(rows[i].values[ROLE_NORM]);
        if (rows[i].values[ROLE_SKIPS] != 1)
            continue;
        ones++;
        back_offs += i > 0 && rows[i].values[ROLE_SCALE] < rows[i - 1].values[ROLE_SCALE];
    }
    if (ones < LEAST_ONES || back_offs != 1)
        return false;
    const double *last = rows[count - 1].values;
    return last[ROLE_SCALE] > 1 && (!has_norms || isfinite(last[ROLE_NORM]));
}

static skip_style style_of_skips(training_log *log, const sample *rows, size_t count)
{
    double most = 0;
    bool falls = false;
    for (size_t i = 0; i < count; i++) {
        falls |= rows[i].values[ROLE_SKIPS] < most;
        most = fmax(most, rows[i].values[ROLE_SKIPS]);
    }
    if (most == 1 && !falls && totals_one_skip(rows, count)) {
        log_note(log, "The column of skips stays at 1 while the scale falls only once, so it was read as a total.");
        return SKIPS_SO_FAR;
    }
    return most <= 1 ? SKIPS_FLAGGED : falls ? SKIPS_PER_ROW : SKIPS_SO_FAR;
}

static void add_progress(training_log *to, const sample *row, skip_style style, double scale, bool shows_all_skips)
{
    event *progress = log_add_progress(to, row->line, (double)row->step + 1);
    progress->scale = scale;
    progress->shows_all_skips = shows_all_skips;
    progress->skips = style == SKIPS_FLAGGED ? -1 : as_count(row->values[ROLE_SKIPS]);
    progress->skips_add_up = style == SKIPS_SO_FAR;
    sample_copy_to(row, progress);
}

void samples_add_events(training_log *to, sample_list *all)
{
    bool shows_skips = samples_have(all, ROLE_SCALE) || samples_have(all, ROLE_SKIPS);
    if (shows_skips && !samples_have(all, ROLE_SKIPS))
        log_note(to, "The file has no column of skips. They were read from the falls of the scale, so none shows "
                     "at a fixed scale or a floor.");
    tidy(all, shows_skips);
    const sample *rows = all->items;
    size_t count = all->count;
    skip_style style = style_of_skips(to, rows, count);
    bool skipped = false;
    for (size_t i = 0; i < count; i++) {
        const sample *row = &rows[i];
        bool starts = i == 0 || row->step < row[-1].step, follows = starts || row->step == row[-1].step + 1;
        bool has_next = i + 1 < count && row[1].step == row->step + 1;
        double scale = row->values[ROLE_SCALE], next_scale = has_next ? row[1].values[ROLE_SCALE] : NAN;
        if (starts)
            log_add(to, EVENT_START, row->line)->count = style == SKIPS_FLAGGED || i + 1 == count ? row->step : -1;
        if (skipped && !starts && follows && !has_next && !sample_has(row, ROLE_SKIPS))
            continue; /* the step before was skipped, and nothing shows whether this one was */
        skipped =
            style == SKIPS_FLAGGED && (sample_has(row, ROLE_SKIPS) ? row->values[ROLE_SKIPS] == 1 : next_scale < scale);
        if (skipped && !follows)
            log_add_progress(to, row->line, (double)row->step)->scale = scale;
        if (skipped) {
            event *skip = log_add(to, EVENT_SKIP, row->line);
            skip->count = row->step;
            skip->attempted = scale;
            skip->scale = next_scale;
        }
        add_progress(to, row, style, skipped ? next_scale : scale, shows_skips && (follows || skipped));
    }
}
