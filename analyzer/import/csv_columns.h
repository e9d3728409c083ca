/* Which column of a CSV file holds what, by the names that gsanalyze export, TensorBoard, Weights & Biases, Lightning
 * and people give them. */
#ifndef ANALYZER_IMPORT_CSV_COLUMNS_H
#define ANALYZER_IMPORT_CSV_COLUMNS_H

#include "analyzer/csv/csv.h"
#include "analyzer/import/formats.h"

typedef enum {
    COLUMN_STEP,
    COLUMN_SCALE,
    COLUMN_SKIPPED,
    COLUMN_LOSS,
    COLUMN_NORM,
    COLUMN_RATE,
    COLUMN_RUN,
    COLUMN_RANK,
    COLUMN_OPTIMIZER,
    COLUMN_ROLES
} column_role;

typedef struct {
    int of[COLUMN_ROLES];  /* or CSV_NO_COLUMN */
    bool scale_is_a_guess; /* TensorBoard calls every series "Value" */
} csv_columns;

/* Finds the header, and with LOG_READ gives the table. */
log_result csv_columns_find(line_reader *file, const log_options *options, csv **table, csv_columns *found);

#endif
