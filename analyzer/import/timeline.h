/* Lays a log's events out as the rows of a trace, with no update that the log does not count.
 *
 * Each skip gets a row. The applied updates between two progress lines share one, at the step of the last. Where the
 * log does not place a skip, it comes first in its stretch and is flagged; see schemas/logged.h. Steps never go back,
 * so a training that starts again is numbered on from the one before. */
#ifndef ANALYZER_IMPORT_TIMELINE_H
#define ANALYZER_IMPORT_TIMELINE_H

#include "analyzer/import/log.h"

typedef struct {
    int scaler;
    int64_t step, span;
    bool skipped;
    double scale, scale_after, loss, norm, learning_rate;
    uint32_t flags;
    int64_t trainer_step; /* the log's own count, which goes back when a training starts again */
} log_row;

typedef struct {
    int64_t rows, applied, skipped;
    uint32_t flags; /* of all rows */
    bool has_scale;
} log_totals;

typedef void row_taker(const log_row *row, void *context);

/* Hands the rows to `take`, unless that is NULL, and notes in the log what they leave open. It may be done again,
 * with the same result. Past MOST_LOG_ROWS it stops, and marks the log `too_long`. */
log_totals lay_out(training_log *log, row_taker *take, void *context);

#endif
