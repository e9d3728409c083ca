#include "analyzer/import/csv_columns.h"

#include <string.h>

/* TensorBoard's CSV files call every series so. */
static const known_name any_series = {"Value", ROLE_SCALE, NAME_IS_VAGUE};

static int chosen_column(const csv *table, const char *name)
{
    for (int column = 0; column < csv_column_count(table); column++)
        if (strcmp(csv_column_name(table, column), name) == 0)
            return column;
    return csv_column(table, name);
}

/* Gives another column that fits the scale as well. */
static int assign(const csv *table, const log_options *options, csv_columns *into)
{
    const known_name *best[ROLES] = {0};
    int rivals[ROLES];
    for (role each = 0; each < ROLES; each++)
        into->of[each] = rivals[each] = CSV_NO_COLUMN;
    for (int column = 0; column < csv_column_count(table); column++) {
        const known_name *name = name_meaning(csv_column_name(table, column), NAME_IN_TEXT);
        if (name && name_is_better(name, best[name->role])) {
            best[name->role] = name;
            into->of[name->role] = column;
            rivals[name->role] = CSV_NO_COLUMN;
        } else if (name && name == best[name->role] && rivals[name->role] == CSV_NO_COLUMN) {
            rivals[name->role] = column;
        }
    }
    if (into->of[ROLE_STEP] != CSV_NO_COLUMN)
        into->of[ROLE_EPOCH] = CSV_NO_COLUMN;
    into->scale_name = options->scale_column ? NULL : best[ROLE_SCALE];
    if (!options->scale_column && (best[ROLE_SCALE] || csv_column(table, any_series.name) == CSV_NO_COLUMN))
        return rivals[ROLE_SCALE];
    into->scale_name = options->scale_column ? NULL : &any_series;
    into->of[ROLE_SCALE] = chosen_column(table, options->scale_column ? options->scale_column : any_series.name);
    /* With several runs side by side, nothing says which of the other series belong to the chosen one. */
    for (role each = ROLE_SKIPS; each < ROLES; each++)
        into->of[each] = rivals[each] == CSV_NO_COLUMN ? into->of[each] : CSV_NO_COLUMN;
    return CSV_NO_COLUMN;
}

static bool has_step(const csv *table, const void *options)
{
    csv_columns found;
    assign(table, options, &found);
    return csv_column_count(table) > 1 && found.of[ROLE_STEP] != CSV_NO_COLUMN;
}

static bool is_usable(const csv *table, const void *context)
{
    const log_options *options = context;
    csv_columns found;
    assign(table, options, &found);
    bool has_steps = found.of[ROLE_STEP] != CSV_NO_COLUMN;
    if (!has_steps && found.of[ROLE_EPOCH] == CSV_NO_COLUMN)
        return false;
    bool has_other = found.of[ROLE_LOSS] != CSV_NO_COLUMN || found.of[ROLE_NORM] != CSV_NO_COLUMN ||
                     (has_steps && found.of[ROLE_SKIPS] != CSV_NO_COLUMN);
    return found.of[ROLE_SCALE] != CSV_NO_COLUMN || (has_other && !options->scale_column);
}

static log_result explain_no_scale(line_reader *file, const log_options *options)
{
    csv *table = csv_find(file, has_step, options);
    if (!table)
        return LOG_IS_OTHER;
    if (options->scale_column)
        csv_complain(table, "no column is named '%s'", options->scale_column);
    else
        csv_complain(table,
                     "this header has a step but no loss scale, loss or gradient norm; give --scale-column NAME, or "
                     "name a column loss or grad_norm");
    csv_close(table);
    return LOG_FAILED;
}

log_result csv_columns_find(line_reader *file, const log_options *options, csv **table, csv_columns *found)
{
    if (!(*table = csv_find(file, is_usable, options)))
        return explain_no_scale(file, options);
    int rival = assign(*table, options, found);
    if (rival == CSV_NO_COLUMN)
        return LOG_READ;
    csv_complain(*table, "both '%s' and '%s' may be the loss scale; choose with --scale-column NAME",
                 csv_column_name(*table, found->of[ROLE_SCALE]), csv_column_name(*table, rival));
    csv_close(*table);
    return LOG_FAILED;
}
