/* Opens one trace so that nothing in it can run, and nothing is written beside it. */
#include "analyzer/trace/internal.h"
#include "analyzer/trace/rows.h"
#include "schemas/common/system.h"
#include "schemas/format.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LOCK_PATIENCE_MS = 10000, LOG_POLL_MS = 5, LONGEST_VALUE = 4 << 20, LONGEST_SCHEMA_ENTRY = 1 << 16 };

void file_restrain(sqlite3 *db)
{
    sqlite3_busy_timeout(db, LOCK_PATIENCE_MS);
    sqlite3_limit(db, SQLITE_LIMIT_LENGTH, LONGEST_VALUE);
    sqlite3_limit(db, SQLITE_LIMIT_SQL_LENGTH, LONGEST_SCHEMA_ENTRY);
    sqlite3_db_config(db, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
    sqlite3_db_config(db, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
    sqlite3_db_config(db, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL);
    sqlite3_exec(db, "PRAGMA cell_size_check = ON", NULL, NULL, NULL);
}

/* The index of a log whose writer is gone is rebuilt in memory, not in its file. */
static gs_format open_in_place(trace_file *file)
{
    text uri = {0};
    text_add(&uri, "file://");
    for (const unsigned char *at = (const unsigned char *)file->real_path; *at; at++)
        text_add(&uri, strchr("%?#", *at) ? "%%%02x" : "%c", *at);
    bool has_orphan_log = gs_header_of(file->descriptor).uses_wal && !gs_is_in_use(file->descriptor);
    text_add(&uri, "%s", has_orphan_log ? "?readonly_shm=1" : "");
    int status =
        sqlite3_open_v2(text_of(&uri), &file->db, SQLITE_OPEN_READONLY | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX, NULL);
    text_free(&uri);
    if (status != SQLITE_OK)
        return GS_FORMAT_UNREADABLE;
    file_restrain(file->db);
    gs_format format = gs_format_of(file->db);
    /* Not by the header: until that first read has taken a lock, a writer that ends may give up its log. */
    file->had_log = format == GS_FORMAT_TRACE && gs_has_log(file->db);
    return format;
}

/* A trace whose writer was killed wants files beside it made or undone, and a log wants mmap. */
static bool can_be_read_as_a_copy(sqlite3 *db)
{
    int code = sqlite3_errcode(db) & 0xff;
    return code == SQLITE_CANTOPEN || code == SQLITE_READONLY || code == SQLITE_IOERR;
}

/* False if it has said why there is no database to judge. */
static bool open_database(trace_file *file, gs_format *format)
{
    *format = GS_FORMAT_EMPTY;
    if (gs_header_of(file->descriptor).is_empty) /* SQLite would delete a log that lies beside it */
        return true;
    gs_let_sqlite_create(false);
    if (gs_locks_work(file->descriptor) && gs_part_size(file->real_path, GS_PART_CLAIM) < 0) {
        *format = open_in_place(file);
        if (*format != GS_FORMAT_UNREADABLE || !can_be_read_as_a_copy(file->db))
            return true;
        sqlite3_close(file->db);
        file->db = NULL;
    }
    file->is_copy = copy_take(file);
    *format = file->is_copy ? gs_format_of(file->db) : GS_FORMAT_UNREADABLE;
    return file->is_copy;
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
    *file = (trace_file){.path = path, .descriptor = -1};
    struct stat status;
    if (stat(path, &status) != 0 || access(path, R_OK) != 0)
        return complain("%s: %s", path, strerror(errno));
    if (!S_ISREG(status.st_mode))
        return complain("%s is %s, not a trace", path, S_ISDIR(status.st_mode) ? "a folder" : "a special file");
    file->descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file->descriptor < 0 || !realpath(path, file->real_path))
        return complain("%s: %s", path, strerror(errno));

    gs_format format;
    if (!open_database(file, &format))
        return false;
    if (format == GS_FORMAT_UNREADABLE)
        return complain("%s %s: %s", path, gs_format_problem(format), sqlite3_errmsg(file->db));
    if (format == GS_FORMAT_FOREIGN)
        return complain("%s %s. `gsanalyze import` makes one from a log or a CSV file", path,
                        gs_format_problem(format));
    if (format != GS_FORMAT_TRACE)
        return complain("%s %s", path, gs_format_problem(format));
    return (read_ahead_prepare(file) || file_damaged(file, sqlite3_errmsg(file->db))) && has_plain_tables(file);
}

static void forget_columns(trace_file *file)
{
    file_take_back(file);
    for (int table = 0; table < GS_TABLES; table++) {
        sqlite3_finalize(file->statements[table]);
        file->statements[table] = NULL;
        text_free(&file->queries[table]);
    }
    text_free(&file->unknown_columns);
}

/* A function gets a record's numbers all at once. Fetching them column by column took a fifth of a report's time. */
void file_learn_columns(trace_file *file)
{
    forget_columns(file);
    file_hold(file);
    if (!has_plain_tables(file)) /* takes the lock, for want of which a column would pass for missing */
        return;
    for (int table = 0; table < GS_TABLES; table++) {
        text *query = &file->queries[table];
        text_add(query, "SELECT %s", table == GS_RECORDS ? "take_record(" : "");
        rows_add_columns(query, file->db, (gs_table_id)table);
        text_add(query, "%s FROM %s WHERE process = ? AND %s", table == GS_RECORDS ? ")" : "", gs_tables[table].name,
                 table >= GS_RECORDS    ? "seq >= ? ORDER BY seq"
                 : table == GS_PATTERNS ? "id = ? ORDER BY position"
                                        : "id = ?");
    }
    rows_list_unknown(&file->unknown_columns, file->db);
}

void file_close(trace_file *file)
{
    forget_columns(file);
    free(file->fetched_for.items);
    sqlite3_close(file->db);
    if (file->descriptor >= 0)
        close(file->descriptor);
}

bool file_damaged(trace_file *file, const char *detail)
{
    file_take_back(file);
    if (!file->failed)
        complain("%s %s (%s)", file->path, gs_format_problem(GS_FORMAT_DAMAGED), detail);
    file->failed = true;
    return false;
}

static void fail(trace_file *file)
{
    int code = sqlite3_errcode(file->db) & 0xff;
    bool is_out_of_reach =
        code == SQLITE_BUSY || code == SQLITE_IOERR || code == SQLITE_READONLY || code == SQLITE_CANTOPEN;
    if (!file->failed && is_out_of_reach) {
        complain("%s %s: %s", file->path, gs_format_problem(GS_FORMAT_UNREADABLE), sqlite3_errmsg(file->db));
        file->failed = true;
    }
    file_damaged(file, sqlite3_errmsg(file->db));
}

/* As a launch starts or ends, the header names a log that is missing for a moment, or has no index yet. A reader makes
 * neither. */
static bool waits_for_log(const trace_file *file, int status, int *waited_ms)
{
    bool lacks_index = status == SQLITE_READONLY && sqlite3_extended_errcode(file->db) == SQLITE_READONLY_RECOVERY;
    if ((status != SQLITE_CANTOPEN && !lacks_index) || file->failed || *waited_ms >= LOCK_PATIENCE_MS)
        return false;
    sleep_ms(LOG_POLL_MS);
    *waited_ms += LOG_POLL_MS;
    return true;
}

sqlite3_stmt *file_prepare(trace_file *file, const char *sql)
{
    file_take_back(file);
    sqlite3_stmt *statement = NULL;
    int status, waited_ms = 0;
    do
        status = sqlite3_prepare_v2(file->db, sql, -1, &statement, NULL);
    while (waits_for_log(file, status, &waited_ms));
    if (status != SQLITE_OK)
        fail(file);
    return statement;
}

bool file_step(trace_file *file, sqlite3_stmt *statement)
{
    int status = statement && !file->failed ? sqlite3_step(statement) : SQLITE_DONE;
    for (int waited_ms = 0; waits_for_log(file, status, &waited_ms);) {
        sqlite3_reset(statement);
        status = sqlite3_step(statement);
    }
    if (status != SQLITE_ROW && status != SQLITE_DONE)
        fail(file);
    return status == SQLITE_ROW;
}

sqlite3_stmt *file_query(trace_file *file, gs_table_id table, int64_t process_id, int64_t key)
{
    file_take_back(file);
    if (!file->statements[table])
        file->statements[table] = file_prepare(file, text_of(&file->queries[table]));
    sqlite3_bind_int64(file->statements[table], 1, process_id);
    sqlite3_bind_int64(file->statements[table], 2, key);
    return file->statements[table];
}

void file_hold(trace_file *file)
{
    file_take_back(file);
    if (sqlite3_get_autocommit(file->db))
        sqlite3_exec(file->db, "BEGIN", NULL, NULL, NULL);
}

void file_release(trace_file *file)
{
    file_take_back(file);
    if (!sqlite3_get_autocommit(file->db))
        sqlite3_exec(file->db, "ROLLBACK", NULL, NULL, NULL);
}

char *column_string(sqlite3_stmt *row, int column)
{
    return copy_as_utf8((const char *)sqlite3_column_text(row, column));
}
