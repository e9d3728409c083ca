/* A CSV file has a row for some steps or for all, or one for each epoch. */
#include "analyzer/import/csv_columns.h"
#include "analyzer/import/samples.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    UNKNOWN_SCALE = -1, /* as Megatron on DeepSpeed logs it */
    MOST_NAMES = 256    /* the rest count as one */
};

typedef struct {
    sample_list samples;
    double owner[3]; /* their run, negated so that lower is better throughout; rank; optimizer */
    bool has_owner, has_others;
    LIST(char *) names; /* of runs, ranks or optimizers that have no number, as they first appear */
} series_of_steps;

static bool check_scale(const csv *table, const csv_columns *columns, double scale)
{
    unsigned traits = columns->scale_name ? columns->scale_name->traits : 0;
    bool has_other_use = columns->of[ROLE_LOSS] != CSV_NO_COLUMN || columns->of[ROLE_NORM] != CSV_NO_COLUMN;
    bool is_vague = (traits & NAME_IS_VAGUE) && columns->of[ROLE_SKIPS] == CSV_NO_COLUMN;
    if ((traits & NAME_OF_LOG2) || (is_vague && has_other_use))
        return true;
    if (scale < 0 && scale != UNKNOWN_SCALE)
        return csv_complain(table, "'%.80s' is not a loss scale", csv_text(table, columns->of[ROLE_SCALE]));
    if (is_vague && scale > 0 && isfinite(scale) && !is_power_of_two(scale))
        return csv_complain(table,
                            "%g is no power of two, so this series does not look like a loss scale; if it is "
                            "one, give --scale-column '%.80s'",
                            scale, csv_column_name(table, columns->of[ROLE_SCALE]));
    return true;
}

/* Without a column of steps, the line stands in for one. */
static bool read_sample(const csv *table, const csv_columns *columns, sample *into)
{
    *into = sample_at(csv_line(table), csv_line(table));
    for (role each = 0; each < NUMBER_ROLES; each++) {
        into->written |= (unsigned)csv_has_value(table, columns->of[each]) << each;
        if (!csv_number(table, columns->of[each], &into->values[each]))
            return false;
    }
    if (columns->of[ROLE_STEP] != CSV_NO_COLUMN) {
        into->step = as_count(into->values[ROLE_STEP]);
        if (into->written && (into->step < 0 || as_count(into->values[ROLE_STEP] + 1) < 0))
            return csv_complain(table, "'%.80s' is not a step", csv_text(table, columns->of[ROLE_STEP]));
    }
    if (sample_has(into, ROLE_SKIPS) && as_count(into->values[ROLE_SKIPS]) < 0)
        return csv_complain(table, "'%.80s' is not a number of skips", csv_text(table, columns->of[ROLE_SKIPS]));
    return check_scale(table, columns, into->values[ROLE_SCALE]);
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
        double number = number_of_owner(kept, csv_text(table, columns->of[ROLE_RUN + i]));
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
    for (role each = 0; each < NUMBER_ROLES; each++)
        last->values[each] = sample_has(last, each) ? last->values[each] : row->values[each];
    last->written |= row->written;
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
    int scale = columns.of[ROLE_SCALE];
    samples_settle_scale(into, &steps.samples, columns.scale_name,
                         scale == CSV_NO_COLUMN ? "" : csv_column_name(table, scale));
    if (!samples_have(&steps.samples, ROLE_SCALE))
        log_note(into, "No column was read as the loss scale. If one holds it, give --scale-column NAME.");
    if (columns.of[ROLE_STEP] == CSV_NO_COLUMN)
        samples_add_uncounted(into, &steps.samples);
    else
        samples_add_events(into, &steps.samples);
    if (steps.has_others)
        log_note(into, "The file has several runs, ranks or optimizers; only the latest run's lowest rank's first "
                       "optimizer was read.");
    if (csv_was_cut_off(table))
        log_note(into, "The last row is cut off, and was left out.");
    for (size_t i = 0; i < steps.names.count; i++)
        free(steps.names.items[i]);
    free(steps.names.items);
    free(steps.samples.items);
    csv_close(table);
    return status == 0 || into->too_long ? LOG_READ : LOG_FAILED;
}

const log_format csv_format = {.name = "CSV", .is_table = true, .read_file = read_file};
