/* The rows of an export, with their cells in the order of tables.c. */
#ifndef ANALYZER_ROWS_H
#define ANALYZER_ROWS_H

#include "analyzer/engine/analysis.h"
#include "analyzer/export/csv_writer.h"

/* Each writes as many rows as the record has, which may be none. */
void write_step_row(csv_writer *to, int run, const record *from);
void write_layer_rows(csv_writer *to, int run, const record *from);
void write_event_rows(csv_writer *to, int run, const record *from);
void write_nonfinite_loss(csv_writer *to, int run, const record *from);

/* Of a finished analysis. */
void write_finding_rows(csv_writer *to, const analysis *from);
void write_summary_row(csv_writer *to, const analysis *from);
void write_coverage_rows(csv_writer *to, const analysis *from);

/* Three cells: file, line and source. */
void write_site(csv_writer *to, const site *at);

/* The step that a record's call belongs to, as in the `events` view. */
int64_t step_of_call(const record *in, size_t position);

/* The `steps` view has no loss both where it was inf or NaN and where it was not seen. The calls tell which. */
bool had_nonfinite_loss(const record *update);

#endif
