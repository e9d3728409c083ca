#include "analyzer/csv/csv.h"

#include "analyzer/csv/number.h"
#include "analyzer/util/text.h"

#include <ctype.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

enum { SURVEYED_ROWS = 5000 };                /* looked through for the decimal mark before the first is handed out */
static const double largest_integer = 0x1p53; /* beyond it, a double skips whole numbers */

typedef struct {
    text bytes; /* the cells, each ending in NUL */
    LIST(size_t) starts;
    bool in_quotes; /* the line ended inside a cell */
} row;

struct csv {
    line_reader *lines;
    bool owns_lines, quiet, cut_off;
    char separator;
    char decimal_mark; /* 0 if no number shows which it is */
    int64_t header_line, line;
    row header, present;
};

bool csv_complain(const csv *table, const char *format, ...)
{
    char cause[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    return !table->quiet && complain("%s:%lld: %s", lines_name(table->lines), (long long)table->line, cause);
}

static size_t padding_at(const char *at, char separator)
{
    if (*at == ' ' || (*at == '\t' && separator != '\t'))
        return 1;
    return at[0] == '\xc2' && at[1] == '\xa0' ? 2 : 0;
}

/* Copies up to the closing quote, or to the end of the line if the cell goes on. */
static const char *copy_quoted(row *into, const char *at, char **out)
{
    for (; *at && (*at != '"' || at[1] == '"'); at += 1 + (*at == '"'))
        *(*out)++ = *at;
    into->in_quotes = !*at;
    return *at ? at + 1 : at;
}

static const char *copy_bare(const char *at, char separator, char **out)
{
    char *next = *out, *last = next;
    while (*at && *at != separator) {
        size_t padding = padding_at(at, separator);
        *next++ = *at++;
        if (padding == 2)
            *next++ = *at++;
        last = padding ? last : next;
    }
    *out = last;
    return at;
}

/* Adds one line's cells to a row. */
static void split(row *into, const text_line *line, char separator)
{
    LIST_RESERVE(into->bytes, into->bytes.count + line->length + 1);
    char *out = into->bytes.items + into->bytes.count;
    if (into->in_quotes)
        out[-1] = '\n';
    for (const char *at = line->text;; at++) {
        if (!into->in_quotes) {
            if (into->starts.count == into->starts.capacity)
                LIST_RESERVE(into->starts, into->starts.count + 1);
            into->starts.items[into->starts.count++] = (size_t)(out - into->bytes.items);
            while (padding_at(at, separator))
                at += padding_at(at, separator);
        }
        if (into->in_quotes || *at == '"')
            at = copy_quoted(into, into->in_quotes ? at : at + 1, &out);
        at = copy_bare(at, separator, &out);
        *out++ = '\0';
        if (!*at)
            break;
    }
    into->bytes.count = (size_t)(out - into->bytes.items);
}

static void clear(row *cells)
{
    cells->bytes.count = cells->starts.count = 0;
    cells->in_quotes = false;
}

static const char *cell(const row *cells, int column)
{
    return column >= 0 && (size_t)column < cells->starts.count ? cells->bytes.items + cells->starts.items[column] : "";
}

/* The count without the empty cells at the end. */
static int filled_width(const row *cells)
{
    int width = (int)cells->starts.count;
    while (width > 0 && !*cell(cells, width - 1))
        width--;
    return width;
}

static int refuse(const csv *table, const char *cause)
{
    csv_complain(table, "%s", cause);
    return -1;
}

static int read_row(csv *table, bool *unended)
{
    row *cells = &table->present;
    clear(cells);
    text_line line;
    do {
        int status = lines_next(table->lines, &line);
        if (status == 0 && cells->in_quotes)
            return refuse(table, "a quote opens here and is never closed");
        if (status <= 0)
            return status;
        table->line = cells->in_quotes ? table->line : line.number;
        if (line.too_long || cells->bytes.count + line.length > LONGEST_LINE)
            return refuse(table, cells->in_quotes ? "a quote opens here and is not closed within the limit of 1 MiB"
                                                  : "the row is longer than the limit of 1 MiB");
        *unended = line.unended;
        split(cells, &line, table->separator);
    } while (cells->in_quotes && !(line.unended && line.number == table->line));
    return 1;
}

static bool sums_up(const char *first_cell)
{
    static const char *const labels[] = {"total", "sum", "average", "mean"};
    for (size_t i = 0; i < COUNT_OF(labels) && isalpha((unsigned char)*first_cell); i++)
        if (csv_same_name(first_cell, labels[i]))
            return true;
    return false;
}

static bool holds_no_data(const csv *table)
{
    const row *cells = &table->present, *header = &table->header;
    int width = filled_width(cells);
    bool is_comment = width == 1 && *cell(cells, 0) == '#' && header->starts.count > 1;
    bool repeats_header = cells->bytes.count == header->bytes.count &&
                          !memcmp(cells->bytes.items, header->bytes.items, cells->bytes.count);
    return width == 0 || is_comment || repeats_header || sums_up(cell(cells, 0));
}

int csv_next(csv *table)
{
    bool unended = false;
    int status;
    if (csv_column_count(table) > CSV_MOST_COLUMNS)
        return refuse(table, "more columns than the limit of 16384");
    while ((status = read_row(table, &unended)) > 0 && holds_no_data(table))
        continue;
    if (status <= 0)
        return status;
    int width = filled_width(&table->present), columns = csv_column_count(table);
    if (width > columns) {
        csv_complain(table, "%d cells under a header of %d; quote any cell that holds '%c'%s", width, columns,
                     table->separator, table->separator == ',' ? ", such as a number with a decimal comma" : "");
        return -1;
    }
    table->cut_off =
        unended && (table->present.in_quotes || (int)table->present.starts.count < filled_width(&table->header));
    return !table->cut_off;
}

/* The mark that most numbers can only be read with. Names such as "0.1" vote too, and are outvoted. */
static char survey_decimal_mark(csv *table)
{
    int64_t lead_of_points = 0;
    table->quiet = true;
    for (int i = 0; i < SURVEYED_ROWS && csv_next(table) > 0; i++) {
        for (int column = 0; column < (int)table->present.starts.count; column++) {
            double value;
            const char *written = csv_text(table, column);
            lead_of_points += number_with_mark(written, '.', &value) - number_with_mark(written, ',', &value);
        }
    }
    table->quiet = table->cut_off = false;
    return lead_of_points > 0 ? '.' : lead_of_points < 0 ? ',' : '\0';
}

static bool find_header(csv *table, bool (*is_header)(const csv *, const void *), const void *context)
{
    text_line line;
    lines_rewind(table->lines);
    for (int titles = 0; titles <= CSV_MOST_TITLE_LINES && lines_next(table->lines, &line) > 0 && !line.too_long;) {
        titles += line.length > 0;
        for (const char *separator = ",;\t"; *separator; separator++) {
            clear(&table->header);
            split(&table->header, &line, table->separator = *separator);
            table->line = table->header_line = line.number;
            if (is_header(table, context))
                return true;
        }
    }
    return false;
}

csv *csv_find(line_reader *lines, bool (*is_header)(const csv *table, const void *context), const void *context)
{
    csv *table = allocate(1, sizeof *table);
    table->lines = lines;
    if (!find_header(table, is_header, context)) {
        csv_close(table);
        return NULL;
    }
    table->decimal_mark = survey_decimal_mark(table);
    table->line = table->header_line;
    lines_rewind(lines);
    for (text_line line; lines_next(lines, &line) > 0 && line.number < table->header_line;)
        continue;
    return table;
}

static bool has_columns(const csv *table, const void *required)
{
    for (const char *const *name = required; *name; name++)
        if (csv_column(table, *name) == CSV_NO_COLUMN)
            return false;
    return true;
}

static bool has_each_once(const csv *table, const char *const *required)
{
    for (; *required; required++)
        for (int i = csv_column(table, *required) + 1; i < csv_column_count(table); i++)
            if (csv_same_name(csv_column_name(table, i), *required))
                return csv_complain(table, "two columns are named '%s'; rename or remove one", *required);
    return true;
}

static void complain_of_no_header(line_reader *lines, const char *const *required)
{
    text_line first;
    lines_rewind(lines);
    if (lines_next(lines, &first) < 0)
        return;
    text names = {0};
    for (; *required; required++)
        text_add(&names, "%s%s", names.count ? ", " : "", *required);
    complain("%s: no header with the columns %s in the first %d lines", lines_name(lines), text_of(&names),
             CSV_MOST_TITLE_LINES);
    text_free(&names);
}

csv *csv_open(const char *path, const char *const *required)
{
    line_reader *lines = lines_open(path);
    if (!lines)
        return NULL;
    csv *table = csv_find(lines, has_columns, required);
    if (!table) {
        complain_of_no_header(lines, required);
        lines_close(lines);
        return NULL;
    }
    table->owns_lines = true;
    if (has_each_once(table, required))
        return table;
    csv_close(table);
    return NULL;
}

void csv_close(csv *table)
{
    if (!table)
        return;
    if (table->owns_lines)
        lines_close(table->lines);
    text_free(&table->header.bytes);
    text_free(&table->present.bytes);
    free(table->header.starts.items);
    free(table->present.starts.items);
    free(table);
}

bool csv_same_name(const char *a, const char *b)
{
    for (;; a++, b++) {
        while (*a && !isalnum((unsigned char)*a))
            a++;
        while (*b && !isalnum((unsigned char)*b))
            b++;
        if (!*a || tolower((unsigned char)*a) != tolower((unsigned char)*b))
            return *a == *b;
    }
}

int csv_column(const csv *table, const char *name)
{
    for (int i = 0; i < csv_column_count(table); i++)
        if (csv_same_name(csv_column_name(table, i), name))
            return i;
    return CSV_NO_COLUMN;
}

int csv_column_count(const csv *table)
{
    return (int)table->header.starts.count;
}

const char *csv_column_name(const csv *table, int column)
{
    return cell(&table->header, column);
}

bool csv_was_cut_off(const csv *table)
{
    return table->cut_off;
}

int64_t csv_line(const csv *table)
{
    return table->line;
}

const char *csv_text(const csv *table, int column)
{
    return cell(&table->present, column);
}

bool csv_has_value(const csv *table, int column)
{
    const char *written = csv_text(table, column);
    double value;
    bool absent;
    return isdigit((unsigned char)*written) || !number_from_word(written, &value, &absent) || !absent;
}

bool csv_number(const csv *table, int column, double *value)
{
    const char *written = csv_text(table, column);
    char mark = table->decimal_mark ? table->decimal_mark : '.', other_mark = mark == '.' ? ',' : '.';
    double other;
    bool absent;
    *value = NAN;
    if (!*written)
        return true;
    if (!number_with_mark(written, mark, value))
        return number_with_mark(written, other_mark, value) || number_from_word(written, value, &absent) ||
               csv_complain(table, "'%.80s' in column '%.80s' is not a number", written,
                            csv_column_name(table, column));
    /* Semicolons are the separator of the countries that write 1.234 for 1234. */
    bool is_certain = table->decimal_mark || !strpbrk(written, table->separator == ';' ? ".," : ",");
    return is_certain || !number_with_mark(written, other_mark, &other) || other == *value ||
           csv_complain(table,
                        "'%s' in column '%.80s' may be %.10g or %.10g, and no other number shows which; save the file "
                        "with decimal points, without thousands separators, and with commas between cells",
                        written, csv_column_name(table, column), *value, other);
}

bool csv_integer(const csv *table, int column, int64_t otherwise, int64_t *value)
{
    double number;
    if (!csv_number(table, column, &number))
        return false;
    if (!isnan(number) && (number != floor(number) || fabs(number) > largest_integer))
        return csv_complain(table, "'%.80s' in column '%.80s' is not a whole number", csv_text(table, column),
                            csv_column_name(table, column));
    *value = isnan(number) ? otherwise : (int64_t)number;
    return true;
}
