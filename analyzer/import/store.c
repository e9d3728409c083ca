#include "analyzer/import/store.h"

#include "analyzer/import/formats.h"
#include "analyzer/import/timeline.h"
#include "schemas/logged.h"
#include "schemas/trace_file.h"

#include <math.h>
#include <stdarg.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { LOCK_PATIENCE_MS = 10000 };

/* After the first failure, nothing more is done. */
typedef struct {
    sqlite3 *db;
    int status;
    int64_t process, seq;
    bool has_scale;
    sqlite3_stmt *insert_record;
} writer;

/* With sqlite3_mprintf's format, whose %Q quotes text. Gives the id of the row that it added. */
static int64_t execute(writer *self, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *sql = sqlite3_vmprintf(format, arguments);
    va_end(arguments);
    if (self->status == SQLITE_OK)
        self->status = sql ? sqlite3_exec(self->db, sql, NULL, NULL, NULL) : SQLITE_NOMEM;
    sqlite3_free(sql);
    return sqlite3_last_insert_rowid(self->db);
}

static void write_row(const log_row *row, void *context)
{
    writer *self = context;
    if (self->status != SQLITE_OK)
        return;
    const int64_t counts[] = {
        self->process, self->seq++, row->step,  row->scaler,      self->has_scale ? row->scaler : -1,
        row->skipped,  row->span,   row->flags, row->trainer_step};
    const double numbers[] = {row->scale, row->scale_after, row->loss, row->norm, row->learning_rate};
    int parameter = 0;
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        sqlite3_bind_int64(self->insert_record, ++parameter, counts[i]);
    for (size_t i = 0; i < COUNT_OF(numbers); i++) /* SQLite takes NaN for NULL */
        sqlite3_bind_double(self->insert_record, ++parameter, isfinite(numbers[i]) ? numbers[i] : NAN);
    sqlite3_step(self->insert_record);
    self->status = sqlite3_reset(self->insert_record);
}

static void write_rows(writer *self, training_log *log)
{
    static const char insert[] =
        "INSERT INTO records (process, seq, step, optimizer, scaler, skipped, span, log_flags, trainer_step, scale, "
        "scale_after, loss, norm_post_unscale, learning_rate) VALUES (?, ?, ?, ?, nullif(?, -1), ?, ?, ?, ?, ?, ?, ?, "
        "?, ?)";
    if (self->status == SQLITE_OK)
        self->status = sqlite3_prepare_v2(self->db, insert, -1, &self->insert_record, NULL);
    lay_out(log, write_row, self);
    sqlite3_finalize(self->insert_record);
}

static int64_t write_run(writer *self, training_log *log, const char *name)
{
    long long now = time(NULL);
    execute(self, "BEGIN IMMEDIATE");
    long long launch =
        execute(self, "INSERT INTO launches (version, program, started, ended) VALUES (%Q, %Q, %lld, %lld)", GS_VERSION,
                name, now, now);
    long long run = execute(self, "INSERT INTO runs (launch, started) VALUES (%lld, %lld)", launch, now);
    self->process = execute(self,
                            "INSERT INTO processes (run, launch, rank, script, front_end, ended, clean_exit) "
                            "VALUES (%lld, %lld, 0, %Q, %Q || %Q, %lld, 1)",
                            run, launch, name, GS_LOG_FRONT_END, log->format->name, now);
    write_rows(self, log);
    for (size_t i = 0; i < log->notes.count; i++)
        execute(self, "INSERT INTO notes VALUES (%lld, %d, %Q)", (long long)self->process, (int)i + 1,
                text_of(&log->notes.items[i]));
    execute(self, "COMMIT");
    return self->status == SQLITE_OK ? run : 0;
}

static int64_t write_trace(training_log *log, const char *log_name, bool has_scale, const char *path, bool *was_busy)
{
    trace_file file;
    if (!trace_file_open(&file, path, JOURNAL_ROLLBACK))
        return 0;
    sqlite3_busy_timeout(file.db, LOCK_PATIENCE_MS);
    writer out = {.db = file.db, .status = trace_file_make_ready(&file), .has_scale = has_scale};
    int64_t run = write_run(&out, log, log_name);
    if (!run) {
        complain("cannot write %s: %s", path, sqlite3_errstr(out.status));
        sqlite3_exec(file.db, "ROLLBACK", NULL, NULL, NULL);
    }
    *was_busy = out.status == SQLITE_BUSY;
    trace_file_close(&file);
    return run;
}

int64_t store_log(training_log *log, const char *log_name, bool has_scale, const char *trace_path)
{
    struct stat before;
    bool existed = lstat(trace_path, &before) == 0, someone_else_writes = false;
    int64_t run = write_trace(log, log_name, has_scale, trace_path, &someone_else_writes);
    if (run || someone_else_writes)
        return run;
    if (!existed)
        unlink(trace_path);
    else if (S_ISREG(before.st_mode) && before.st_size == 0)
        (void)!truncate(trace_path, 0);
    return 0;
}
