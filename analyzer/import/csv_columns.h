/* Which column of a CSV file holds what, by the names that gsanalyze export, TensorBoard, Weights & Biases, Lightning
 * and people give them. */
#ifndef ANALYZER_IMPORT_CSV_COLUMNS_H
#define ANALYZER_IMPORT_CSV_COLUMNS_H

#include "analyzer/csv/csv.h"
#include "analyzer/import/formats.h"
#include "analyzer/import/names.h"

typedef struct {
    int of[ROLES];                /* or CSV_NO_COLUMN */
    const known_name *scale_name; /* NULL if there is no such column, or the user chose it */
} csv_columns;

/* Finds the header, and with LOG_READ gives the table. */
log_result csv_columns_find(line_reader *file, const log_options *options, csv **table, csv_columns *found);

#endif
