/* The files of an export and their columns, for those who write them and those who read them.
 * docs/dashboards.md describes them. Steps, layers and events begin with the columns of the views. */
#ifndef ANALYZER_TABLES_H
#define ANALYZER_TABLES_H

#include "analyzer/export/csv_writer.h"
#include "schemas/columns.h"

typedef enum {
    TABLE_STEPS,
    TABLE_LAYERS,
    TABLE_EVENTS,
    TABLE_FINDINGS,
    TABLE_NONFINITE_LOSSES,
    TABLE_UPDATE,
    TABLE_SUMMARY,
    TABLE_COVERAGE,
    TABLES
} export_table;

const csv_layout *export_layout(export_table table);

/* After export_layout: for each column of the view over that table, the table's own column, or NULL for a joined one.
 */
const gs_column *const *view_columns(gs_table_id source);

/* A bit for each column that no panel reads. */
uint32_t columns_not_plotted(export_table table);

#endif
