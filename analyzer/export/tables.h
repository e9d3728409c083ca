/* The files of an export and their columns, for those who write them and those who read them.
 * docs/dashboards.md describes them. Steps, layers and events have the columns of the views in schemas/trace.sql. */
#ifndef ANALYZER_TABLES_H
#define ANALYZER_TABLES_H

#include "analyzer/export/sheet.h"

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

extern const sheet_layout export_tables[TABLES];

/* A bit for each column that no panel reads. */
uint32_t columns_not_plotted(export_table table);

#endif
