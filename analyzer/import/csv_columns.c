#include "analyzer/import/csv_columns.h"

#include <string.h>

enum { MOST_NAMES = 12 };

/* Most telling first. */
static const char *const names[COLUMN_ROLES][MOST_NAMES] = {
    [COLUMN_STEP] = {"global_step", "step", "steps", "iteration", "iter", "num_updates", "update"},
    [COLUMN_SCALE] = {"loss_scale", "train_loss_scale", "loss_scale_step", "grad_scale", "amp_scale", "scaler_scale",
                      "grad_scaler_scale", "cur_scale", "scale", "scale_step", "grad_scaler"},
    [COLUMN_SKIPPED] = {"skipped", "skip", "overflow", "found_inf", "skipped_steps", "skipped_iterations"},
    [COLUMN_LOSS] = {"loss", "train_loss", "train_loss_step", "loss_step", "lm_loss"},
    [COLUMN_NORM] = {"norm_post_unscale", "grad_norm", "gnorm", "grad_2.0_norm_total"},
    [COLUMN_RATE] = {"learning_rate", "lr"},
    [COLUMN_RUN] = {"run"},
    [COLUMN_RANK] = {"rank"},
    [COLUMN_OPTIMIZER] = {"optimizer"},
};

/* "RUN - train/loss_scale" is a loss_scale; its __MIN and __MAX are not, nor is a series of the validation. */
static bool is_named(const csv *table, int column, const char *name)
{
    const char *key = csv_column_name(table, column);
    for (const char *dash; (dash = strstr(key, " - "));)
        key = dash + strlen(" - ");
    bool is_validation = strncasecmp(key, "val", 3) == 0 || strncasecmp(key, "eval", 4) == 0;
    const char *slash = strrchr(key, '/');
    return csv_same_name(key, name) || (slash && !is_validation && csv_same_name(slash + 1, name));
}

static int next_named(const csv *table, int after, const char *name)
{
    for (int column = after + 1; column < csv_column_count(table); column++)
        if (is_named(table, column, name))
            return column;
    return CSV_NO_COLUMN;
}

/* `rival` is another column that fits as well. */
static int column_for(const csv *table, column_role role, int *rival)
{
    for (const char *const *name = names[role]; *name; name++) {
        int column = next_named(table, CSV_NO_COLUMN, *name);
        if (column != CSV_NO_COLUMN) {
            *rival = next_named(table, column, *name);
            return column;
        }
    }
    return *rival = CSV_NO_COLUMN;
}

static int chosen_column(const csv *table, const char *name)
{
    for (int column = 0; column < csv_column_count(table); column++)
        if (strcmp(csv_column_name(table, column), name) == 0)
            return column;
    return csv_column(table, name);
}

/* Gives the rival of the scale's column. */
static int assign(const csv *table, const log_options *options, csv_columns *into)
{
    int rivals[COLUMN_ROLES];
    for (column_role role = 0; role < COLUMN_ROLES; role++)
        into->of[role] = column_for(table, role, &rivals[role]);
    into->scale_is_a_guess = !options->scale_column && into->of[COLUMN_SCALE] == CSV_NO_COLUMN &&
                             csv_column(table, "Value") != CSV_NO_COLUMN;
    if (!options->scale_column && !into->scale_is_a_guess)
        return rivals[COLUMN_SCALE];
    into->of[COLUMN_SCALE] = chosen_column(table, into->scale_is_a_guess ? "Value" : options->scale_column);
    /* With several runs side by side, nothing says which of the other series belong to the chosen one. */
    for (column_role role = COLUMN_SKIPPED; role < COLUMN_ROLES; role++)
        into->of[role] = rivals[role] == CSV_NO_COLUMN ? into->of[role] : CSV_NO_COLUMN;
    return CSV_NO_COLUMN;
}

static bool has_step(const csv *table, const void *unused)
{
    (void)unused;
    int rival;
    return csv_column_count(table) > 1 && column_for(table, COLUMN_STEP, &rival) != CSV_NO_COLUMN;
}

static bool has_step_and_scale(const csv *table, const void *context)
{
    const log_options *options = context;
    csv_columns found;
    if (!has_step(table, NULL))
        return false;
    assign(table, options, &found);
    return found.of[COLUMN_SCALE] != CSV_NO_COLUMN ||
           (found.of[COLUMN_SKIPPED] != CSV_NO_COLUMN && !options->scale_column);
}

static log_result explain_no_scale(line_reader *file, const log_options *options)
{
    csv *table = csv_find(file, has_step, NULL);
    if (!table)
        return LOG_IS_OTHER;
    if (options->scale_column)
        csv_complain(table, "no column is named '%s'", options->scale_column);
    else
        csv_complain(table, "this header has a step but no loss scale; if a column holds it, give --scale-column NAME");
    csv_close(table);
    return LOG_FAILED;
}

log_result csv_columns_find(line_reader *file, const log_options *options, csv **table, csv_columns *found)
{
    if (!(*table = csv_find(file, has_step_and_scale, options)))
        return explain_no_scale(file, options);
    int rival = assign(*table, options, found);
    if (rival == CSV_NO_COLUMN)
        return LOG_READ;
    csv_complain(*table, "both '%s' and '%s' may be the loss scale; choose with --scale-column NAME",
                 csv_column_name(*table, found->of[COLUMN_SCALE]), csv_column_name(*table, rival));
    csv_close(*table);
    return LOG_FAILED;
}
