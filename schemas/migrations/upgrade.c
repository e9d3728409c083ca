#include "schemas/migrations/upgrade.h"

#include "schemas/columns.h"
#include "schemas/format.h"

#include <string.h>

/* Where the views get the columns that are not their own table's. */
static const char *const joined[][2] = {
    {"run", "p.run"},
    {"rank", "p.rank"},
    {"step", "r.step"},
    {"optimizer", "r.optimizer"},
    {"layer", "m.name"},
    {"model", "m.model"},
    {"tensor", "t.name"},
    {"dtype", "t.dtype"},
    {"origin_op", "o.op"},
    {"origin_phase", "o.phase"},
    {"origin_layer", "m.name"},
    {"origin_model", "m.model"},
    {"trainer_step", "ifnull(r.trainer_step, r.step + 1)"},
};

static const char steps_from[] = "FROM processes p\n"
                                 "JOIN records r ON r.process = p.id\n"
                                 "LEFT JOIN origins o ON o.process = r.process AND o.id = r.origin\n"
                                 "LEFT JOIN modules m ON m.process = o.process AND m.id = o.module\n"
                                 "WHERE r.optimizer IS NOT NULL";

static const char layers_from[] = "FROM processes p\n"
                                  "JOIN layer_rows l ON l.process = p.id\n"
                                  "JOIN records r ON r.process = l.process AND r.seq = l.seq\n"
                                  "JOIN tensors t ON t.process = l.process AND t.id = l.tensor\n"
                                  "LEFT JOIN modules m ON m.process = t.process AND m.id = t.module";

/* The terms of a loss are stored as calls, but are no events. */
static const char events_view[] =
    "DROP VIEW IF EXISTS events; CREATE VIEW events AS\n"
    "SELECT p.run, p.rank, max(r.step - c.trailing, 0) AS step, r.seq, c.position, c.kind AS call, c.optimizer,\n"
    "       c.scaler, s.file, s.line, s.source\n"
    "FROM processes p\n"
    "JOIN records r ON r.process = p.id\n"
    "JOIN patterns c ON c.process = r.process AND c.id = r.pattern\n"
    "LEFT JOIN sites s ON s.process = c.process AND s.id = c.site\n"
    "WHERE c.kind != 'term';";

static void add_view(sqlite3_str *script, const char *name, gs_table_id table, const char *alias, const char *from)
{
    const char *columns[GS_MOST_VIEW_COLUMNS];
    size_t count = gs_view_columns(table, columns), joined_count = sizeof joined / sizeof *joined;
    sqlite3_str_appendf(script, "DROP VIEW IF EXISTS %s; CREATE VIEW %s AS\nSELECT ", name, name);
    for (size_t i = 0; i < count; i++) {
        size_t source = 0;
        while (source < joined_count && strcmp(joined[source][0], columns[i]) != 0)
            source++;
        if (source < joined_count)
            sqlite3_str_appendf(script, "%s AS %s", joined[source][1], columns[i]);
        else
            sqlite3_str_appendf(script, "%s.%s", alias, columns[i]);
        sqlite3_str_appendall(script, i + 1 < count ? ", " : "\n");
    }
    sqlite3_str_appendf(script, "%s;", from);
}

static void add_missing_columns(sqlite3_str *script, sqlite3 *db, const gs_column_list *table)
{
    for (const gs_column *each = table->columns; each < table->columns + table->column_count; each++) {
        const char *type = each->type == GS_REAL   ? "REAL"
                           : each->type == GS_TEXT ? "TEXT"
                           : each->type == GS_BLOB ? "BLOB"
                                                   : "INTEGER";
        if (!gs_has_column(db, table->name, each->name))
            sqlite3_str_appendf(script, "ALTER TABLE %s ADD COLUMN %s %s;", table->name, each->name, type);
    }
}

/* NULL if nothing is missing. A later release's columns and views are then left as they are. */
static char *script_for(sqlite3 *db)
{
    sqlite3_str *script = sqlite3_str_new(NULL);
    for (int table = 0; table < GS_TABLES; table++)
        add_missing_columns(script, db, &gs_tables[table]);
    if (sqlite3_str_length(script) > 0) {
        add_view(script, "steps", GS_RECORDS, "r", steps_from);
        add_view(script, "layers", GS_LAYER_ROWS, "l", layers_from);
        sqlite3_str_appendf(script, "%s PRAGMA user_version = %d;", events_view, GS_FORMAT_VERSION);
    }
    return sqlite3_str_finish(script);
}

static int execute(sqlite3 *db, const char *script)
{
    return sqlite3_exec(db, script, NULL, NULL, NULL);
}

int gs_upgrade(sqlite3 *db)
{
    char *script = script_for(db);
    if (!script)
        return SQLITE_OK;
    sqlite3_free(script);

    /* Asks again under the write lock, since another gstrace may have been quicker. */
    int status = execute(db, "BEGIN IMMEDIATE");
    if (status == SQLITE_OK && gs_format_of(db) == GS_FORMAT_EMPTY)
        status = execute(db, gs_format_1_sql);
    script = status == SQLITE_OK ? script_for(db) : NULL;
    if (script)
        status = execute(db, script);
    sqlite3_free(script);
    if (status == SQLITE_OK)
        status = execute(db, "COMMIT");
    if (status != SQLITE_OK)
        execute(db, "ROLLBACK");
    return status;
}
