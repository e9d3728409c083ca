/* Streams a CSV file as people really save it: any encoding and line end of lines.h; commas, semicolons or tabs;
 * decimal commas and grouped digits; titles, comments or a `sep=` line above the header; padding, empty rows, a
 * repeated header, a row of totals and quoted line ends. A function that fails has named the file, the line and the
 * cause on stderr.
 *
 *     csv *table = csv_open(path, (const char *const[]){"step", "scale", NULL});
 *     int scale = csv_column(table, "scale");
 *     while (csv_next(table) > 0 && csv_number(table, scale, &value)) ...
 *
 * A row may be LONGEST_LINE bytes long and have CSV_MOST_COLUMNS cells. */
#ifndef ANALYZER_CSV_H
#define ANALYZER_CSV_H

#include "analyzer/csv/lines.h"

enum { CSV_MOST_COLUMNS = 1 << 14, CSV_MOST_TITLE_LINES = 100, CSV_NO_COLUMN = -1 };

typedef struct csv csv;

/* The header is the first line that has all the `required` columns, a list that ends in NULL. */
csv *csv_open(const char *path, const char *const *required);

/* The header is the first line that `is_header` accepts, which may ask for the table's columns. If there is none,
 * gives NULL and says nothing. The reader stays the caller's. */
csv *csv_find(line_reader *lines, bool (*is_header)(const csv *table, const void *context), const void *context);

void csv_close(csv *table);

/* Names are compared by their letters and digits alone, in any case: "Loss Scale" is "loss_scale". */
bool csv_same_name(const char *a, const char *b);
int csv_column(const csv *table, const char *name); /* or CSV_NO_COLUMN */
int csv_column_count(const csv *table);
const char *csv_column_name(const csv *table, int column);

/* 1 with a row, 0 at the end, -1 on failure. A last row that has neither its line end nor all its cells is left out,
 * and csv_was_cut_off tells of it. */
int csv_next(csv *table);
bool csv_was_cut_off(const csv *table);
int64_t csv_line(const csv *table); /* where the row starts */

/* A cell without its quotes and padding, until the next row is read. Of CSV_NO_COLUMN, every cell is empty. */
const char *csv_text(const csv *table, int column);
bool csv_has_value(const csv *table, int column); /* false when empty, "NA", "null" and the like; true for "nan" */

/* A cell without a value gives NaN, or `otherwise`. "true" is 1 and "false" 0. */
bool csv_number(const csv *table, int column, double *value);
bool csv_integer(const csv *table, int column, int64_t otherwise, int64_t *value);

/* Says "FILE:LINE: ..." of the present row. Gives false. */
bool csv_complain(const csv *table, const char *format, ...) PRINTF_LIKE(2);

#endif
