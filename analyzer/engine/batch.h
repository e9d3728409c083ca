/* The way from an inf or NaN to its batch and its op: what the trace knows of them, and the rerun that shows the rest.
 */
#ifndef ANALYZER_BATCH_H
#define ANALYZER_BATCH_H

#include "analyzer/engine/analysis.h"
#include "analyzer/engine/rule.h"

/* For each occurrence. `call` is its ORIGIN call. */
void batch_note(const context *now, finding *found, const gs_call *call, const origin *born);

enum { MOST_LISTED_ROWS = GS_MOST_BAD_ROWS };

/* Gives how many rows it has written. `more` is the number of those that the trace only counts. */
int batch_rows(const guilty_batch *batch, int rows[MOST_LISTED_ROWS], int *more);

/* Where the layer's forward is defined, as long as nothing better places the birth; else NULL. */
const site *definition_for(const finding *found);

/* Adds the options of `gstrace run` that would show the finding's op or rows; nothing if it has them. */
void add_rerun_options(text *to, const analysis *of, const finding *found);

/* The rows "Batch", "Saved" and "Next", where there is something to say. */
void say_batch(description *out, const finding *found);

#endif
