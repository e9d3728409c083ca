/* Reads the rows of one file of an export into structs, by the names of its columns. Text comes back as it was before
 * the export guarded it. A function that fails has named the file, the line and the cause. */
#ifndef ANALYZER_TABLE_H
#define ANALYZER_TABLE_H

#include "analyzer/csv/csv.h"
#include "analyzer/export/tables.h"

typedef enum {
    FIELD_TEXT,   /* const char *: "" if unknown; it lasts until the next row */
    FIELD_NUMBER, /* double: NaN if unknown, and inf for both inf and NaN */
    FIELD_COUNT,  /* int64_t: -1 if unknown */
    FIELD_STEP,   /* int64_t: must be known */
} field_kind;

typedef struct {
    const char *column;
    size_t offset;
    field_kind kind;
    bool required; /* in the header */
} field;

#define FIELD(type, column, kind)                            \
    {                                                        \
#column, offsetof(type, column), FIELD_##kind, false \
    }
#define REQUIRED_FIELD(type, column, kind)                  \
    {                                                       \
#column, offsetof(type, column), FIELD_##kind, true \
    }

enum { MOST_FIELDS = 24 };

typedef struct {
    export_table table;
    const field *fields;
    size_t field_count, row_size;
} row_layout;

#define LAYOUT(table, type, fields)                   \
    {                                                 \
        table, fields, COUNT_OF(fields), sizeof(type) \
    }

/* Gives false after saying what is wrong with the row. `run` is -1 if the row names none. */
typedef bool row_taker(void *context, const void *row, int64_t run, const csv *from);

bool table_exists(const char *folder, export_table table);

/* With a `run` above 0, rows of other runs are passed over. */
bool table_read(const char *folder, const row_layout *layout, int64_t run, row_taker *take, void *context);

/* A whole short table, with copies of its text. */
typedef struct {
    const row_layout *layout;
    LIST(void *) rows;
    bool exists;
} short_table;

/* A file that is not there has no rows. */
bool short_table_read(short_table *into, const char *folder, const row_layout *layout, int64_t run);
void short_table_free(short_table *unused);

#endif
