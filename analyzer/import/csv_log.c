/* A CSV file has a row for some steps or for all, each with the scale that its step carried. Without a column of
 * skips, a step was skipped if the very next one has a lower scale. */
#include "analyzer/import/csv_columns.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    UNKNOWN_SCALE = -1, /* as Megatron on DeepSpeed logs it */
    MOST_NAMES = 256,   /* the rest count as one */
    LEAST_ONES = 5      /* hysteresis may give fewer skips in a row for one back-off */
};

typedef struct {
    int64_t line, step;
    double values[COLUMN_RUN];
    unsigned written; /* a bit for each value */
} sample;

typedef struct {
    LIST(sample) samples;
    double owner[3]; /* their run, negated so that lower is better throughout; rank; optimizer */
    bool has_owner, has_others;
    LIST(char *) names; /* of runs, ranks or optimizers that have no number, as they first appear */
} series_of_steps;

static bool has(const sample *row, column_role role)
{
    return row->written & 1u << role;
}

static bool read_sample(const csv *table, const csv_columns *columns, sample *into)
{
    *into = (sample){.line = csv_line(table)};
    for (column_role role = 0; role < COLUMN_RUN; role++) {
        into->written |= (unsigned)csv_has_value(table, columns->of[role]) << role;
        if (!csv_number(table, columns->of[role], &into->values[role]))
            return false;
    }
    into->step = as_count(into->values[COLUMN_STEP]);
    double scale = into->values[COLUMN_SCALE];
    if (into->written && (into->step < 0 || as_count(into->values[COLUMN_STEP] + 1) < 0))
        return csv_complain(table, "'%.80s' is not a step", csv_text(table, columns->of[COLUMN_STEP]));
    if (has(into, COLUMN_SKIPPED) && as_count(into->values[COLUMN_SKIPPED]) < 0)
        return csv_complain(table, "'%.80s' is not a number of skips", csv_text(table, columns->of[COLUMN_SKIPPED]));
    if (scale < 0 && scale != UNKNOWN_SCALE)
        return csv_complain(table, "'%.80s' is not a loss scale", csv_text(table, columns->of[COLUMN_SCALE]));
    if (columns->scale_is_a_guess && scale > 0 && isfinite(scale) && !is_power_of_two(scale))
        return csv_complain(table,
                            "%g is no power of two, so this series does not look like a loss scale; if it is "
                            "one, give --scale-column Value",
                            scale);
    into->values[COLUMN_SCALE] = scale >= 0 && isfinite(scale) ? scale : NAN;
    return true;
}

static double number_of_owner(series_of_steps *kept, const char *cell)
{
    char *end;
    double number = strtod(cell, &end);
    if (!*end && isfinite(number))
        return number;
    size_t i = 0;
    while (i < kept->names.count && strcmp(kept->names.items[i], cell) != 0)
        i++;
    if (i == kept->names.count && i < MOST_NAMES)
        *LIST_PUSH(kept->names) = copy_as_utf8(cell);
    return (double)i;
}

/* Like a report's summary, an import is of the latest run's lowest rank's first optimizer. */
static bool belongs(series_of_steps *kept, const csv *table, const csv_columns *columns)
{
    double owner[COUNT_OF(kept->owner)];
    int order = kept->has_owner ? 0 : -1;
    for (size_t i = 0; i < COUNT_OF(owner); i++) {
        double number = number_of_owner(kept, csv_text(table, columns->of[COLUMN_RUN + i]));
        owner[i] = i == 0 ? -number : number;
        order = order ? order : (owner[i] > kept->owner[i]) - (owner[i] < kept->owner[i]);
    }
    kept->has_others |= kept->has_owner && order != 0;
    for (size_t i = 0; order < 0 && i < COUNT_OF(owner); i++)
        kept->owner[i] = owner[i];
    kept->samples.count = order < 0 ? 0 : kept->samples.count;
    kept->has_owner = true;
    return order <= 0;
}

/* Lightning writes one step's values in several rows. */
static void keep(series_of_steps *into, const sample *row)
{
    sample *last = into->samples.count ? &into->samples.items[into->samples.count - 1] : NULL;
    if (!last || last->step != row->step) {
        *LIST_PUSH(into->samples) = *row;
        return;
    }
    for (column_role role = 0; role < COLUMN_RUN; role++)
        last->values[role] = has(last, role) ? last->values[role] : row->values[role];
    last->written |= row->written;
}

static void tidy(series_of_steps *steps)
{
    sample *rows = steps->samples.items;
    size_t count = 0;
    bool newest_first = true;
    for (size_t i = 0; i < steps->samples.count; i++) {
        if (isnan(rows[i].values[COLUMN_SCALE]) && !has(&rows[i], COLUMN_SKIPPED))
            continue;
        newest_first &= count == 0 || rows[i].step < rows[count - 1].step;
        rows[count++] = rows[i];
    }
    steps->samples.count = count;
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
        has_norms |= isfinite(rows[i].values[COLUMN_NORM]);
        if (rows[i].values[COLUMN_SKIPPED] != 1)
            continue;
        ones++;
        back_offs += i > 0 && rows[i].values[COLUMN_SCALE] < rows[i - 1].values[COLUMN_SCALE];
    }
    if (ones < LEAST_ONES || back_offs != 1)
        return false;
    const double *last = rows[count - 1].values;
    return last[COLUMN_SCALE] > 1 && (!has_norms || isfinite(last[COLUMN_NORM]));
}

static skip_style style_of_skips(training_log *log, const sample *rows, size_t count)
{
    double most = 0;
    bool falls = false;
    for (size_t i = 0; i < count; i++) {
        falls |= rows[i].values[COLUMN_SKIPPED] < most;
        most = fmax(most, rows[i].values[COLUMN_SKIPPED]);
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
    progress->skips = style == SKIPS_FLAGGED ? -1 : as_count(row->values[COLUMN_SKIPPED]);
    progress->skips_add_up = style == SKIPS_SO_FAR;
    progress->learning_rate = row->values[COLUMN_RATE];
    set_loss(progress, row->values[COLUMN_LOSS], has(row, COLUMN_LOSS));
    set_norm(progress, row->values[COLUMN_NORM], has(row, COLUMN_NORM));
}

static void add_events(training_log *to, const sample *rows, size_t count)
{
    skip_style style = style_of_skips(to, rows, count);
    bool skipped = false;
    for (size_t i = 0; i < count; i++) {
        const sample *row = &rows[i];
        bool starts = i == 0 || row->step < row[-1].step, follows = starts || row->step == row[-1].step + 1;
        bool has_next = i + 1 < count && row[1].step == row->step + 1;
        double scale = row->values[COLUMN_SCALE], next_scale = has_next ? row[1].values[COLUMN_SCALE] : NAN;
        if (starts)
            log_add(to, EVENT_START, row->line)->count = style == SKIPS_FLAGGED || i + 1 == count ? row->step : -1;
        if (skipped && !starts && follows && !has_next && !has(row, COLUMN_SKIPPED))
            continue; /* the step before was skipped, and nothing shows whether this one was */
        skipped = style == SKIPS_FLAGGED &&
                  (has(row, COLUMN_SKIPPED) ? row->values[COLUMN_SKIPPED] == 1 : next_scale < scale);
        if (skipped && !follows)
            log_add_progress(to, row->line, (double)row->step)->scale = scale;
        if (skipped) {
            event *skip = log_add(to, EVENT_SKIP, row->line);
            skip->count = row->step;
            skip->attempted = scale;
            skip->scale = next_scale;
        }
        add_progress(to, row, style, skipped ? next_scale : scale, follows || skipped);
    }
}

static log_result read_file(training_log *into, line_reader *file, const log_options *options)
{
    csv *table;
    csv_columns columns;
    log_result result = csv_columns_find(file, options, &table, &columns);
    if (result != LOG_READ)
        return result;
    series_of_steps steps = {0};
    sample row;
    int status;
    while ((status = csv_next(table)) > 0 && read_sample(table, &columns, &row)) {
        if (row.written && belongs(&steps, table, &columns))
            keep(&steps, &row);
        if ((into->too_long = steps.samples.count > MOST_LOG_ROWS))
            break;
    }
    tidy(&steps);
    add_events(into, steps.samples.items, steps.samples.count);
    if (steps.has_others)
        log_note(into, "The file has several runs, ranks or optimizers; only the latest run's lowest rank's first "
                       "optimizer was read.");
    if (columns.of[COLUMN_SKIPPED] == CSV_NO_COLUMN)
        log_note(into, "The file has no column of skips. They were read from the falls of the scale, so none shows "
                       "at a fixed scale or a floor.");
    if (csv_was_cut_off(table))
        log_note(into, "The last row is cut off, and was left out.");
    for (size_t i = 0; i < steps.names.count; i++)
        free(steps.names.items[i]);
    free(steps.names.items);
    free(steps.samples.items);
    csv_close(table);
    return status == 0 || into->too_long ? LOG_READ : LOG_FAILED;
}

const log_format csv_format = {.name = "CSV", .read_file = read_file};
