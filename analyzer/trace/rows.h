/* Reads the rows of the tables of schemas/columns.h, from a trace of any released format. A column that the trace lacks
 * is NULL, and one that this version does not know is passed over. */
#ifndef ANALYZER_TRACE_ROWS_H
#define ANALYZER_TRACE_ROWS_H

#include "analyzer/util/text.h"
#include "schemas/columns.h"

#include <sqlite3.h>

/* Adds the table's columns to a query, with commas between them. */
void rows_add_columns(text *query, sqlite3 *db, gs_table_id table);

/* Fills the table's struct from the present row of a query. Text and blobs last as long as that row. A number that is
 * out of range is unknown. */
void rows_read(gs_table_id table, sqlite3_stmt *row, void *fields);

/* The same for a record, from one value for each column. */
void rows_decode_record(sqlite3_value **values, gs_record_row *row);

/* Adds each unknown column as "table.column", with commas between them. */
void rows_list_unknown(text *names, sqlite3 *db);

#endif
