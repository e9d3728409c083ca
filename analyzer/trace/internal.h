/* What the files of the trace reader share. */
#ifndef ANALYZER_TRACE_INTERNAL_H
#define ANALYZER_TRACE_INTERNAL_H

#include "analyzer/trace/trace.h"

#include "analyzer/util/text.h"
#include "schemas/storage.h"

#include <math.h>
#include <pthread.h>
#include <sqlite3.h>

enum { STAMPED_PARTS = 4, STAMPED_BYTES = 32 };

/* Enough of a trace's files to tell that a writer has touched them. It has no padding, so memcmp compares two. */
typedef struct {
    struct {
        int64_t size, changed_s, changed_ns;
        unsigned char head[STAMPED_BYTES];
    } parts[STAMPED_PARTS];
} file_stamp;

/* Records of one process that have been fetched and not yet decoded. */
typedef struct {
    LIST(gs_record_row) rows;
    LIST(unsigned char) operands; /* of all the rows, in order */
    LIST(gs_layer_row) layer_rows;
    size_t rows_taken, operands_taken, layer_rows_taken;
    bool is_last; /* no row follows these */
} read_ahead;

typedef struct {
    const char *path;
    char real_path[PATH_MAX];
    sqlite3 *db;
    int descriptor; /* open for as long as `db`, since closing it would give up SQLite's locks */
    bool is_copy;   /* `db` is a private copy, made at `stamp` */
    bool is_lent;   /* `db` belongs to `fetcher` */
    bool had_log;
    _Atomic bool failed;
    file_stamp stamp;
    int64_t next_copy_ms;
    text queries[GS_TABLES];             /* for the columns that the file had at the last file_learn_columns */
    sqlite3_stmt *statements[GS_TABLES]; /* of those, once prepared */
    text unknown_columns;
    read_ahead *filling;
    pthread_t fetcher;
    LIST(struct process_reader *) fetched_for;
} trace_file;

bool file_open(trace_file *file, const char *path);
void file_close(trace_file *file);

/* Before reading an attempt, since a writer may have brought the file to a later format meanwhile. Holds it. */
void file_learn_columns(trace_file *file);

/* Makes a connection safe for a file from anywhere. */
void file_restrain(sqlite3 *db);

/* Makes `db` a private copy of the trace with its log or journal applied, or brings that copy up to date. No
 * statement may be running. Says why if it fails. */
bool copy_take(trace_file *file);

/* Whether a writer has touched the trace since. */
bool copy_is_outdated(const trace_file *file);

/* These report the first failure on a file, and set `failed`. */
sqlite3_stmt *file_prepare(trace_file *file, const char *sql);
bool file_step(trace_file *file, sqlite3_stmt *statement); /* true with a row */
bool file_damaged(trace_file *file, const char *detail);   /* gives false */

/* The table's one query, for a process and an id or a first `seq`. All processes share it, so reset it after use. */
sqlite3_stmt *file_query(trace_file *file, gs_table_id table, int64_t process_id, int64_t key);

/* From the first to the second, all queries see the file as it was at one moment. Either may be repeated. */
void file_hold(trace_file *file);
void file_release(trace_file *file);

char *column_string(sqlite3_stmt *row, int column);

/* NaN for all but a finite number. */
static inline double value_real(sqlite3_value *value)
{
    double number = sqlite3_value_double(value);
    return isfinite(number) && (number != 0 || sqlite3_value_type(value) != SQLITE_NULL) ? number : NAN;
}

/* `absent` for NULL, and for a number outside 0 to `most`. */
static inline int64_t value_count(sqlite3_value *value, int64_t most, int64_t absent)
{
    int64_t number = sqlite3_value_type(value) == SQLITE_INTEGER ? sqlite3_value_int64(value) : -1;
    return number < 0 || number > most ? absent : number;
}

static inline double column_real(sqlite3_stmt *row, int column)
{
    return value_real(sqlite3_column_value(row, column));
}

static inline int64_t column_count(sqlite3_stmt *row, int column, int64_t most, int64_t absent)
{
    return value_count(sqlite3_column_value(row, column), most, absent);
}

typedef struct {
    trace_file *file;
    int64_t run;
} run_part;

typedef struct {
    char *job;
    int64_t restart, world_size;
    double started, ended; /* to order and match attempts by; in a single file, `started` is the run's id */
    double start_time;     /* as an attempt has it */
    LIST(run_part) parts;
    LIST(int) ranks;
} attempt_entry;

struct job {
    trace_file *files;
    size_t file_count;
    LIST(attempt_entry) attempts;
    char *last_host;
};

const attempt_entry *job_find(const job *opened, int number);

typedef struct {
    gs_call call;
    size_t first_operand, operand_count; /* in a record's blob; only those that this version knows are counted */
} pattern_call;

typedef struct {
    int id;
    LIST(pattern_call) calls;
    size_t operand_count, trailing, terms;
} pattern;

enum { CACHED_PATTERNS = 64 };

struct process_reader {
    trace_file *file;
    int64_t id;
    LIST(void *) definitions[GS_PATTERNS];
    const process *first; /* of the attempt, which lends its definitions and is freed last; NULL in that one */
    int tensors_met;
    pattern patterns[CACHED_PATTERNS];

    read_ahead ahead, coming;
    bool has_coming; /* that batch is there once the file is taken back */
    size_t batch_bytes;
    int64_t logged_steps[8]; /* one past the highest step so far, for each optimizer that a log may have */
    bool has_record;         /* `next` is read and not yet handed out */
    record next;
    int64_t collective, ordinal; /* where `next` stands among the ranks' records */
    LIST(layer_row) rows;
    LIST(gs_call) calls;
};

struct attempt_reader {
    job *job;
    LIST(record *) round;
    size_t last_found; /* the index of a process */
};

const tensor *process_tensor(process *owner, int id);
pattern *process_pattern(process *owner, int id); /* NULL if it is not defined */
/* Says under coverage, once, that a later version has stored something that this one does not know. */
void process_pass_over(process *owner, const char *what, const char *name);

void process_free_definitions(process *owner);

/* For a file that has just been opened. */
bool read_ahead_prepare(trace_file *file);

/* The next record, which lasts until the next call. The attempt's processes share the memory for batches. */
bool read_ahead_take(struct process_reader *reader, size_t processes, gs_record_row *into);

/* The next layer row of that record, or NULL. */
const gs_layer_row *read_ahead_take_layer_row(struct process_reader *reader, int64_t seq);

/* After a round. May lend the files to threads. */
void read_ahead_go_on(const attempt *opened);

/* Waits for such a thread. Every function here that uses `db` does this first. */
void file_take_back(trace_file *file);

/* So that the next record comes from the file as it is then. */
void read_ahead_drop(struct process_reader *reader);
void read_ahead_free(read_ahead *unused);

/* Warms the cache for process_read_record. With many ranks it has gone cold since the process's last turn. */
void process_prefetch(const process *owner);

/* Reads the process's next record into reader->next, if there is one. */
void process_read_record(process *owner, size_t processes);

#endif
