/* The input is a CSV file. Every cell is read as text and as a number, and rows must come in the order of their lines.
 */
#include "analyzer/csv/csv.h"

#include <math.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool has_several_columns(const csv *table, const void *unused)
{
    (void)unused;
    return csv_column_count(table) > 1;
}

static void read_cells(const csv *table)
{
    for (int column = 0; column < csv_column_count(table); column++) {
        double number;
        int64_t whole;
        bool is_number = csv_number(table, column, &number);
        if (!csv_has_value(table, column) && !(is_number && isnan(number)))
            abort();
        if (csv_integer(table, column, 0, &whole) && !isnan(number) && (double)whole != number)
            abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    FILE *file = size > 0 ? fmemopen((void *)data, size, "rb") : NULL;
    if (!file)
        return 0;
    line_reader *lines = lines_of_file(file, "fuzz.csv");
    csv *table = csv_find(lines, has_several_columns, NULL);
    for (int64_t line = table ? csv_line(table) : 0; table && csv_next(table) > 0; line = csv_line(table)) {
        if (csv_line(table) <= line)
            abort();
        read_cells(table);
    }
    csv_close(table);
    lines_close(lines);
    return 0;
}
