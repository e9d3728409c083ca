#include "analyzer/export/tables.h"

#include <string.h>

static const char *const steps[] = {"run",
                                    "rank",
                                    "optimizer",
                                    "step",
                                    "scaler",
                                    "scale",
                                    "skipped",
                                    "microbatches",
                                    "loss",
                                    "norm_pre_unscale",
                                    "norm_post_unscale",
                                    "norm_applied",
                                    "origin_layer",
                                    "origin_phase",
                                    "origin_model",
                                    "origin_op",
                                    "inf_count",
                                    "nan_count",
                                    "grad_peak",
                                    "learning_rate",
                                    "clip_threshold",
                                    "elapsed_ms"};
static const char *const layers[] = {"run",
                                     "rank",
                                     "step",
                                     "model",
                                     "layer",
                                     "tensor",
                                     "peak",
                                     "inf_count",
                                     "nan_count",
                                     "norm_pre_unscale",
                                     "norm_post_unscale",
                                     "dtype",
                                     "optimizer"};
static const char *const events[] = {"run",       "rank",   "step", "seq",  "position", "call",
                                     "optimizer", "scaler", "file", "line", "source"};
static const char *const findings[] = {
    "run", "id",   "severity", "count",  "first_step", "last_step", "rank",    "ranks",    "model", "layer",
    "op",  "file", "line",     "source", "caused_by",  "headline",  "message", "evidence", "fix"};
static const char *const nonfinite_losses[] = {"run", "rank", "step"};
static const char *const update[] = {"run",   "rank",   "step", "call",      "optimizer", "file",    "line",   "source",
                                     "scale", "weight", "loss", "threshold", "norm",      "outcome", "finding"};
static const char *const summary[] = {"run", "heading", "overflows"};
static const char *const coverage[] = {"run", "topic", "text"};

const sheet_layout export_tables[TABLES] = {
    [TABLE_STEPS] = {"steps.csv", steps, COUNT_OF(steps)},
    [TABLE_LAYERS] = {"layers.csv", layers, COUNT_OF(layers)},
    [TABLE_EVENTS] = {"events.csv", events, COUNT_OF(events)},
    [TABLE_FINDINGS] = {"findings.csv", findings, COUNT_OF(findings)},
    [TABLE_NONFINITE_LOSSES] = {"nonfinite_losses.csv", nonfinite_losses, COUNT_OF(nonfinite_losses)},
    [TABLE_UPDATE] = {"update.csv", update, COUNT_OF(update)},
    [TABLE_SUMMARY] = {"summary.csv", summary, COUNT_OF(summary)},
    [TABLE_COVERAGE] = {"coverage.csv", coverage, COUNT_OF(coverage)},
};

/* Only the long tables are worth the trouble. */
static const char *const not_plotted[TABLES][6] = {
    [TABLE_STEPS] = {"microbatches", "inf_count", "nan_count", "grad_peak", "elapsed_ms"},
    [TABLE_LAYERS] = {"rank", "norm_pre_unscale", "norm_post_unscale", "optimizer"},
};

uint32_t columns_not_plotted(export_table table)
{
    uint32_t columns = 0;
    for (const char *const *name = not_plotted[table]; *name; name++) {
        for (size_t i = 0; i < export_tables[table].column_count; i++)
            columns |= (uint32_t)(strcmp(export_tables[table].columns[i], *name) == 0) << i;
    }
    return columns;
}
