#include "tracer/cli/tables.h"

static const char *const table_of_frame[GS_FRAME_END] = {
    [GS_FRAME_NOTES] = "notes",       [GS_FRAME_TEXTS] = "texts",     [GS_FRAME_SITES] = "sites",
    [GS_FRAME_MODULES] = "modules",   [GS_FRAME_TENSORS] = "tensors", [GS_FRAME_ORIGINS] = "origins",
    [GS_FRAME_PATTERNS] = "patterns", [GS_FRAME_RECORDS] = "records", [GS_FRAME_LAYER_ROWS] = "layer_rows",
};

/* A row that is sent again replaces the earlier one. */
static char *derive_insert(sql_runner *sql, const char *table)
{
    int64_t columns = sql_run(sql, "SELECT count(*) FROM pragma_table_info(?)", SQL_VALUES(sql_text(table)));
    sqlite3_str *text = sqlite3_str_new(NULL);
    sqlite3_str_appendf(text, "INSERT OR REPLACE INTO %s VALUES (?", table);
    for (int64_t i = 1; i < columns; i++)
        sqlite3_str_appendall(text, ", ?");
    sqlite3_str_appendall(text, ")");
    char *insert = sqlite3_str_finish(text);
    if (!insert)
        sql->status = SQLITE_NOMEM;
    if (sql_start(sql, insert, NULL, 0))
        return insert;
    sqlite3_free(insert);
    return NULL;
}

static int position_in_record(sql_runner *sql, const char *column)
{
    return (int)sql_run(sql, "SELECT cid FROM pragma_table_info('records') WHERE name = ?",
                        SQL_VALUES(sql_text(column))) -
           1;
}

void tables_prepare(table_set *self, sql_runner *sql)
{
    if (!self->inserts[GS_FRAME_RECORDS]) {
        self->shard = position_in_record(sql, "shard");
        self->optimizer = position_in_record(sql, "optimizer");
        self->step = position_in_record(sql, "step");
    }
    for (gs_frame_type type = GS_FRAME_HELLO; type < GS_FRAME_END; type++)
        if (table_of_frame[type] && !self->inserts[type])
            self->inserts[type] = derive_insert(sql, table_of_frame[type]);
}

bool tables_insert(const table_set *self, sql_runner *sql, gs_frame_type type, int64_t process, const wire_row *row)
{
    sqlite3_stmt *insert = sql_start(sql, self->inserts[type], SQL_VALUES(sql_integer(process)));
    if (!insert)
        return false;
    int columns = sqlite3_bind_parameter_count(insert) - 1;
    for (int column = 0; column < columns; column++)
        sql_bind(insert, column + 2, row_value(row, column));
    sql_next(sql, insert);
    if (sql->status != SQLITE_CONSTRAINT)
        return sql->status == SQLITE_OK;
    sql->status = SQLITE_OK;
    return false;
}

void tables_free(table_set *self)
{
    for (gs_frame_type type = GS_FRAME_HELLO; type < GS_FRAME_END; type++)
        sqlite3_free(self->inserts[type]);
    *self = (table_set){0};
}
