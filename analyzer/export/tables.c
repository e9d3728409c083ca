#include "analyzer/export/tables.h"

#include <string.h>

static const char *const events[] = {"run",       "rank",   "step", "seq",  "position", "call",
                                     "optimizer", "scaler", "file", "line", "source"};
static const char *const findings[] = {"run",
                                       "id",
                                       "severity",
                                       "count",
                                       "first_step",
                                       "last_step",
                                       "rank",
                                       "ranks",
                                       "model",
                                       "layer",
                                       "op",
                                       "file",
                                       "line",
                                       "source",
                                       "caused_by",
                                       "headline",
                                       "message",
                                       "evidence",
                                       "fix",
                                       "first_trainer_step",
                                       "last_trainer_step",
                                       "microbatch",
                                       "rows",
                                       "capture"};
static const char *const nonfinite_losses[] = {"run", "rank", "step", "trainer_step"};
static const char *const update[] = {"run",  "rank",    "step",    "call",        "optimizer", "file",
                                     "line", "source",  "scale",   "weight",      "loss",      "threshold",
                                     "norm", "outcome", "finding", "trainer_step"};
static const char *const summary[] = {"run",  "heading",   "overflows", "started",
                                      "host", "precision", "resumed",   "first_trainer_step"};
static const char *const coverage[] = {"run", "topic", "text"};

static csv_layout layouts[TABLES] = {
    [TABLE_STEPS] = {.file_name = "steps.csv"},
    [TABLE_LAYERS] = {.file_name = "layers.csv"},
    [TABLE_EVENTS] = {"events.csv", events, COUNT_OF(events)},
    [TABLE_FINDINGS] = {"findings.csv", findings, COUNT_OF(findings)},
    [TABLE_NONFINITE_LOSSES] = {"nonfinite_losses.csv", nonfinite_losses, COUNT_OF(nonfinite_losses)},
    [TABLE_UPDATE] = {"update.csv", update, COUNT_OF(update)},
    [TABLE_SUMMARY] = {"summary.csv", summary, COUNT_OF(summary)},
    [TABLE_COVERAGE] = {"coverage.csv", coverage, COUNT_OF(coverage)},
};

static struct {
    const char *names[GS_MOST_VIEW_COLUMNS + 1];
    const gs_column *own[GS_MOST_VIEW_COLUMNS + 1];
} views[GS_TABLES];

const csv_layout *export_layout(export_table table)
{
    csv_layout *layout = &layouts[table];
    if (layout->columns)
        return layout;
    gs_table_id source = table == TABLE_STEPS ? GS_RECORDS : GS_LAYER_ROWS;
    layout->columns = views[source].names;
    layout->column_count = gs_view_columns(source, views[source].names);
    for (size_t i = 0; i < layout->column_count; i++) {
        int position = gs_column_named(source, layout->columns[i]);
        if (position >= 0 && gs_tables[source].columns[position].is_shown)
            views[source].own[i] = &gs_tables[source].columns[position];
    }
    if (table == TABLE_LAYERS) /* the view leaves this to a join, which a reader of CSV cannot make as easily */
        views[source].names[layout->column_count++] = "trainer_step";
    return layout;
}

const gs_column *const *view_columns(gs_table_id source)
{
    return views[source].own;
}

/* Only the long tables are worth the trouble. */
static const char *const not_plotted[TABLES][8] = {
    [TABLE_STEPS] = {"microbatches", "inf_count", "nan_count", "grad_peak", "elapsed_ms", "zero_count", "loss_factor"},
    [TABLE_LAYERS] = {"norm_pre_unscale", "zero_count"},
};

uint32_t columns_not_plotted(export_table table)
{
    uint32_t columns = 0;
    for (const char *const *name = not_plotted[table]; *name; name++) {
        for (size_t i = 0; i < export_layout(table)->column_count; i++)
            columns |= (uint32_t)(strcmp(export_layout(table)->columns[i], *name) == 0) << i;
    }
    return columns;
}
