/* Opens one trace so that nothing in it can run, and nothing is written beside it. */
#include "analyzer/trace/internal.h"
#include "analyzer/util/text.h"
#include "schemas/format.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LOCK_PATIENCE_MS = 10000, LONGEST_VALUE = 4 << 20, LONGEST_SCHEMA_ENTRY = 1 << 16 };

static bool open_database(trace_file *file, bool immutable)
{
    text uri = {0};
    text_add(&uri, "file:%s", file->path[0] == '/' ? "//" : "./");
    for (const unsigned char *at = (const unsigned char *)file->path; *at; at++)
        text_add(&uri, strchr("%?#", *at) ? "%%%02x" : "%c", *at);
    text_add(&uri, "%s", immutable ? "?immutable=1" : "");
    sqlite3_close(file->db);
    int status =
        sqlite3_open_v2(text_of(&uri), &file->db, SQLITE_OPEN_READONLY | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX, NULL);
    text_free(&uri);
    if (status != SQLITE_OK)
        return false;
    sqlite3_busy_timeout(file->db, LOCK_PATIENCE_MS);
    sqlite3_limit(file->db, SQLITE_LIMIT_LENGTH, LONGEST_VALUE);
    sqlite3_limit(file->db, SQLITE_LIMIT_SQL_LENGTH, LONGEST_SCHEMA_ENTRY);
    sqlite3_db_config(file->db, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL);
    sqlite3_db_config(file->db, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
    sqlite3_db_config(file->db, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
    sqlite3_exec(file->db, "PRAGMA cell_size_check = ON", NULL, NULL, NULL);
    return records_prepare(file);
}

/* A trace whose writer was killed wants files beside it made or undone, which a reader may not be able to do. */
static bool wants_to_write(sqlite3 *db)
{
    int code = sqlite3_errcode(db) & 0xff;
    return code == SQLITE_CANTOPEN || code == SQLITE_READONLY;
}

/* A generated column could compute for ever, and without its key each look-up in a table would be a scan. */
static bool has_plain_tables(trace_file *file)
{
    sqlite3_stmt *count = file_prepare(
        file,
        "SELECT count(*) FROM sqlite_master WHERE type = 'table' AND rootpage > 0 AND "
        "NOT EXISTS (SELECT 1 FROM pragma_table_xinfo(sqlite_master.name) WHERE hidden) AND "
        "(name IN ('launches', 'runs', 'processes') OR sql LIKE '%PRIMARY KEY (process, %WITHOUT ROWID' AND name IN "
        "('notes', 'texts', 'sites', 'modules', 'tensors', 'origins', 'patterns', 'records', 'layer_rows'))");
    bool all = file_step(file, count) && sqlite3_column_int(count, 0) == 12;
    sqlite3_finalize(count);
    return all || file_damaged(file, "a table is missing");
}

bool file_open(trace_file *file, const char *path)
{
    *file = (trace_file){.path = path};
    struct stat status;
    if (stat(path, &status) != 0 || access(path, R_OK) != 0)
        return complain("%s: %s", path, strerror(errno));
    if (!S_ISREG(status.st_mode))
        return complain("%s is %s, not a trace", path, S_ISDIR(status.st_mode) ? "a folder" : "a special file");

    gs_format format = open_database(file, false) ? gs_format_of(file->db) : GS_FORMAT_UNREADABLE;
    if (format == GS_FORMAT_UNREADABLE && wants_to_write(file->db) && open_database(file, true))
        format = gs_format_of(file->db);
    if (format == GS_FORMAT_UNREADABLE)
        return complain("%s %s: %s", path, gs_format_problem(format), sqlite3_errmsg(file->db));
    if (format == GS_FORMAT_FOREIGN)
        return complain("%s %s. `gsanalyze import` makes one from a log or a CSV file", path,
                        gs_format_problem(format));
    if (format != GS_FORMAT_TRACE)
        return complain("%s %s", path, gs_format_problem(format));
    return has_plain_tables(file);
}

void file_close(trace_file *file)
{
    for (int i = 0; i < DEFINITION_TABLES; i++)
        sqlite3_finalize(file->lookups[i]);
    sqlite3_close(file->db);
}

bool file_damaged(trace_file *file, const char *detail)
{
    if (!file->failed)
        complain("%s %s (%s)", file->path, gs_format_problem(GS_FORMAT_DAMAGED), detail);
    file->failed = true;
    return false;
}

static void fail(trace_file *file)
{
    int code = sqlite3_errcode(file->db) & 0xff;
    if (!file->failed && (code == SQLITE_BUSY || code == SQLITE_IOERR || code == SQLITE_READONLY)) {
        complain("%s %s: %s", file->path, gs_format_problem(GS_FORMAT_UNREADABLE), sqlite3_errmsg(file->db));
        file->failed = true;
    }
    file_damaged(file, sqlite3_errmsg(file->db));
}

sqlite3_stmt *file_prepare(trace_file *file, const char *sql)
{
    sqlite3_stmt *statement = NULL;
    if (sqlite3_prepare_v2(file->db, sql, -1, &statement, NULL) != SQLITE_OK)
        fail(file);
    return statement;
}

bool file_step(trace_file *file, sqlite3_stmt *statement)
{
    int status = statement && !file->failed ? sqlite3_step(statement) : SQLITE_DONE;
    if (status != SQLITE_ROW && status != SQLITE_DONE)
        fail(file);
    return status == SQLITE_ROW;
}

char *column_string(sqlite3_stmt *row, int column)
{
    return copy_as_utf8((const char *)sqlite3_column_text(row, column));
}
