#include "analyzer/trace/rows.h"

#include "analyzer/trace/internal.h"
#include "schemas/format.h"

#include <limits.h>

/* Far beyond any real run, and small enough that sums and differences of them cannot overflow. */
static const int64_t LARGEST_COUNT = INT64_MAX >> 16;

void rows_add_columns(text *query, sqlite3 *db, gs_table_id table)
{
    const gs_column_list *list = &gs_tables[table];
    for (const gs_column *each = list->columns; each < list->columns + list->column_count; each++) {
        bool is_there = gs_has_column(db, list->name, each->name);
        text_add(query, "%s%s", each == list->columns ? "" : ", ", is_there ? each->name : "NULL");
    }
}

static inline void decode(gs_column_type type, sqlite3_value *value, void *field)
{
    switch (type) {
    case GS_INT:
    case GS_REF:
        *(int *)field = (int)value_count(value, INT_MAX, type == GS_REF ? 0 : -1);
        break;
    case GS_COUNT:
        *(int64_t *)field = value_count(value, LARGEST_COUNT, -1);
        break;
    case GS_CODE:
        *(uint32_t *)field = (uint32_t)value_count(value, UINT32_MAX, 0);
        break;
    case GS_FLAG:
        *(bool *)field = sqlite3_value_int(value);
        break;
    case GS_REAL:
        *(double *)field = value_real(value);
        break;
    case GS_TEXT:
        *(const char **)field = (const char *)sqlite3_value_text(value);
        break;
    case GS_BLOB:
        ((gs_blob *)field)->data = sqlite3_value_blob(value);
        ((gs_blob *)field)->size = (size_t)sqlite3_value_bytes(value);
        break;
    }
}

void rows_decode_record(sqlite3_value **values, gs_record_row *row)
{
#define DECODE(type, name, shown) decode(GS_##type, *values++, &row->GS_NAME_##type(name));
    GS_RECORD_COLUMNS(DECODE)
#undef DECODE
}

void rows_read(gs_table_id table, sqlite3_stmt *row, void *fields)
{
    const gs_column_list *list = &gs_tables[table];
    for (int i = 0; i < list->column_count; i++)
        decode(list->columns[i].type, sqlite3_column_value(row, i), (char *)fields + list->columns[i].offset);
}

void rows_list_unknown(text *names, sqlite3 *db)
{
    sqlite3_stmt *columns = NULL;
    sqlite3_prepare_v2(db, "SELECT name FROM pragma_table_info(?) WHERE name != 'process'", -1, &columns, NULL);
    for (int table = 0; columns && table < GS_TABLES; table++) {
        sqlite3_bind_text(columns, 1, gs_tables[table].name, -1, SQLITE_STATIC);
        while (sqlite3_step(columns) == SQLITE_ROW) {
            const char *name = (const char *)sqlite3_column_text(columns, 0);
            if (name && gs_column_named((gs_table_id)table, name) < 0)
                text_add(names, "%s%s.%s", names->count ? ", " : "", gs_tables[table].name, name);
        }
        sqlite3_reset(columns);
    }
    sqlite3_finalize(columns);
}
