#include "schemas/trace_file.h"

#include "schemas/claim.h"
#include "schemas/common/message.h"
#include "schemas/common/system.h"
#include "schemas/format.h"
#include "schemas/migrations/upgrade.h"
#include "schemas/storage.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

enum {
    LOCK_WAIT_MS = 250,          /* for one statement; callers try again */
    OPEN_WAIT_MS = 1000,         /* the job is not kept waiting longer for a lock */
    CLOSE_ATTEMPTS = 6,          /* writers that end together each need a moment alone with the file */
    RETRY_SPREAD_MS = 32,        /* ... which a random pause gives them */
    FULL_CHECK_BYTES = 64 << 20, /* checking every page of a larger trace would hold up the job's start */
    NEW_FILE_MODE = 0666,
    SMALLEST_PAGE_BYTES = 512 /* in SQLite's file format */
};

bool filesystem_is_shared(unsigned long type)
{
    static const uint32_t shared[] = {
        0x6969,     /* NFS */
        0x517b,     /* SMB */
        0xfe534d42, /* SMB2 */
        0xff534d42, /* CIFS */
        0x0bd00bd0, /* Lustre */
        0x47504653, /* GPFS */
        0x19830326, /* BeeGFS */
        0x00c36400, /* Ceph */
        0xaad7aaea, /* PanFS */
        0x18031977, /* Weka */
        0x20030528, /* OrangeFS */
        0x01161970, /* GFS2 */
        0x7461636f, /* OCFS2 */
        0x5346414f, /* OpenAFS */
        0x6b414653, /* kAFS */
        0x01021997, /* 9P */
        0x65735546, /* FUSE: Gluster, sshfs, virtiofs and object stores */
    };
    for (size_t i = 0; i < sizeof shared / sizeof *shared; i++)
        if (shared[i] == (uint32_t)type)
            return true;
    return false;
}

static void pause_at_random(void)
{
    unsigned char chance;
    sqlite3_randomness(1, &chance);
    sleep_ms(1 + chance % RETRY_SPREAD_MS);
}

__attribute__((format(printf, 2, 3))) static bool fail(trace_file *self, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(self->problem, sizeof self->problem, format, arguments);
    va_end(arguments);
    return false;
}

/* SQLite must not see a foreign file: it would replay its journal, and takes a file of one byte for an empty one. */
static gs_format format_by_header(int file, off_t size)
{
    gs_header header = gs_header_of(file);
    if (header.is_empty)
        return GS_FORMAT_EMPTY;
    if (!header.is_ours)
        return GS_FORMAT_FOREIGN;
    if (header.version > GS_FORMAT_VERSION)
        return GS_FORMAT_NEWER;
    return size % SMALLEST_PAGE_BYTES == 0 ? GS_FORMAT_TRACE : GS_FORMAT_DAMAGED;
}

static bool refuse_format(trace_file *self, gs_format format)
{
    return fail(self, "%s %s. It was left as it is; name another file with -o", self->name, gs_format_problem(format));
}

static bool claim(trace_file *self)
{
    int64_t deadline = monotonic_ms() + OPEN_WAIT_MS;
    while (!claim_take(self->path)) {
        if (errno != EEXIST)
            return fail(self, "cannot write %s: %s", self->name, strerror(errno));
        self->is_claimed_by_another = monotonic_ms() >= deadline;
        if (self->is_claimed_by_another)
            return fail(self, "%s has another writer, or had one that was killed, and its filesystem has no locks",
                        self->name);
        pause_at_random();
    }
    return self->claimed = true;
}

static bool inspect(trace_file *self, int file, journal_choice journal)
{
    struct stat facts;
    if (fstat(file, &facts) != 0 || !S_ISREG(facts.st_mode))
        return fail(self, "%s is not a regular file; name another with -o", self->name);
    gs_format format = format_by_header(file, facts.st_size);
    if (format != GS_FORMAT_TRACE && format != GS_FORMAT_EMPTY)
        return refuse_format(self, format);
    if (!realpath(self->name, self->path))
        return fail(self, "cannot write %s: %s", self->name, strerror(errno));
    /* A writer on another host may lack the locks that this one has. */
    if (!gs_locks_work(file) || gs_part_size(self->path, GS_PART_CLAIM) >= 0)
        return claim(self);

    struct statfs filesystem;
    bool local = fstatfs(file, &filesystem) == 0 && !filesystem_is_shared((unsigned long)filesystem.f_type);
    self->use_wal = journal == JOURNAL_WAL || (journal == JOURNAL_AUTO && local);
    return true;
}

static int connect_to(trace_file *self, int lock_wait_ms)
{
    int status = sqlite3_open_v2(self->path, &self->db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX,
                                 self->claimed ? "unix-none" : NULL);
    if (status != SQLITE_OK)
        return status;
    /* An existing trace may come from anywhere: none of its triggers may run. */
    sqlite3_db_config(self->db, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
    return sqlite3_busy_timeout(self->db, lock_wait_ms);
}

static int execute(const trace_file *self, const char *sql)
{
    return sqlite3_exec(self->db, sql, NULL, NULL, NULL);
}

static int note_damage(void *damaged, int count, char **values, char **names)
{
    (void)count, (void)names;
    *(bool *)damaged |= !values[0] || strcmp(values[0], "ok") != 0;
    return 0;
}

static int check_pages(const trace_file *self)
{
    struct stat facts;
    if (stat(self->path, &facts) == 0 && facts.st_size > FULL_CHECK_BYTES)
        return SQLITE_OK;
    bool damaged = false;
    int status = sqlite3_exec(self->db, "PRAGMA quick_check(1)", note_damage, &damaged, NULL);
    return damaged ? SQLITE_CORRUPT : status;
}

/* A trace that has lost a table would take no rows, and by then the job would have started. */
static int check_tables(const trace_file *self)
{
    sqlite3 *model = NULL;
    sqlite3_stmt *tables = NULL;
    int status = sqlite3_open(":memory:", &model);
    if (status == SQLITE_OK)
        status = sqlite3_exec(model, gs_format_1_sql, NULL, NULL, NULL);
    if (status == SQLITE_OK)
        status = sqlite3_prepare_v2(
            model, "SELECT 'SELECT 1 FROM ' || name || ' LIMIT 0' FROM sqlite_master WHERE type = 'table'", -1, &tables,
            NULL);
    while (status == SQLITE_OK && sqlite3_step(tables) == SQLITE_ROW)
        status = execute(self, (const char *)sqlite3_column_text(tables, 0));
    sqlite3_finalize(tables);
    sqlite3_close(model);
    return status == SQLITE_ERROR ? SQLITE_CORRUPT : status;
}

static int check_or_create(const trace_file *self)
{
    int status = execute(self, "SELECT count(*) FROM sqlite_master");
    if (status != SQLITE_OK)
        return status;
    switch (gs_format_of(self->db)) {
    case GS_FORMAT_TRACE:
        status = check_tables(self);
        status = status == SQLITE_OK ? check_pages(self) : status;
        return status == SQLITE_OK ? gs_upgrade(self->db) : status;
    case GS_FORMAT_EMPTY:
        return gs_upgrade(self->db);
    case GS_FORMAT_UNREADABLE: /* it could be read a moment ago */
        return SQLITE_BUSY;
    default:
        return SQLITE_CORRUPT;
    }
}

static void make_empty_journal(const trace_file *self)
{
    struct stat facts;
    int journal = open(gs_path_of(self->path, GS_PART_JOURNAL).text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0);
    if (journal >= 0 && fstat(self->descriptor, &facts) == 0)
        fchmod(journal, facts.st_mode & NEW_FILE_MODE);
    close(journal);
}

/* The files beside the trace are made here, before the job starts, and stay: one that comes and goes with each commit
 * would trip a job that is removing the folder. With WAL, NORMAL survives a power cut and waits for the disk only at
 * checkpoints. */
static int set_journal(const trace_file *self)
{
    if (self->use_wal)
        return execute(self, "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA schema_version");
    int status = execute(self, "PRAGMA journal_mode = TRUNCATE");
    if (status == SQLITE_OK && self->path[0])
        make_empty_journal(self);
    return status == SQLITE_BUSY ? SQLITE_OK : status; /* another writer chose WAL, and it must be followed */
}

/* A log's index is shared through mmap and locks. A connection that keeps the file to itself needs neither. */
static int do_without_log(trace_file *self)
{
    self->use_wal = false;
    sqlite3_close(self->db);
    int status = connect_to(self, LOCK_WAIT_MS);
    if (status == SQLITE_OK)
        status = execute(self, "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = DELETE");
    sqlite3_close(self->db);
    if (status == SQLITE_OK)
        unlink(gs_path_of(self->path, GS_PART_SHM).text);
    return connect_to(self, LOCK_WAIT_MS);
}

int trace_file_make_ready(trace_file *self)
{
    if (self->ready)
        return SQLITE_OK;
    int status = self->checked ? SQLITE_OK : check_or_create(self);
    self->checked = status == SQLITE_OK;
    if (status == SQLITE_OK)
        status = set_journal(self);
    self->ready = status == SQLITE_OK;
    return status;
}

static int make_ready_patiently(trace_file *self)
{
    int64_t deadline = monotonic_ms() + OPEN_WAIT_MS;
    int status;
    while ((status = trace_file_make_ready(self)) == SQLITE_BUSY && monotonic_ms() < deadline)
        pause_at_random();
    bool log_failed = (status == SQLITE_IOERR || status == SQLITE_CANTOPEN) && gs_header_of(self->descriptor).uses_wal;
    return log_failed && do_without_log(self) == SQLITE_OK ? trace_file_make_ready(self) : status;
}

static bool start_sqlite(trace_file *self)
{
    int status = connect_to(self, LOCK_WAIT_MS);
    if (status == SQLITE_OK)
        status = make_ready_patiently(self);
    if (status == SQLITE_OK || status == SQLITE_BUSY)
        return true;
    if (status == SQLITE_CORRUPT || status == SQLITE_NOTADB)
        return refuse_format(self, GS_FORMAT_DAMAGED);
    return fail(self, "cannot write %s: %s", self->name, sqlite3_errstr(status));
}

bool trace_file_try(trace_file *self, const char *name, journal_choice journal)
{
    *self = (trace_file){0};
    snprintf(self->name, sizeof self->name, "%s", name);
    self->descriptor = open(name, O_RDWR | O_CREAT | O_CLOEXEC | O_NONBLOCK | O_NOCTTY, NEW_FILE_MODE);
    if (self->descriptor < 0)
        return fail(self, "cannot write %s: %s", name, strerror(errno));
    if (inspect(self, self->descriptor, journal) && start_sqlite(self))
        return true;
    trace_file_abandon(self, false);
    if (self->claimed)
        claim_release(self->path);
    return false;
}

bool trace_file_open(trace_file *self, const char *name, journal_choice journal)
{
    return trace_file_try(self, name, journal) || complain("%s", self->problem);
}

void trace_file_abandon(trace_file *self, bool is_sound)
{
    if (is_sound)
        sqlite3_wal_checkpoint_v2(self->db, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
    if (self->db)
        sqlite3_db_config(self->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    sqlite3_close(self->db);
    close(self->descriptor);
    self->db = NULL;
    self->descriptor = -1;
}

/* A file in WAL mode does not open from a read-only folder. Only the last to have it open can change that. */
void trace_file_close(trace_file *self)
{
    if (self->ready)
        execute(self, "PRAGMA wal_checkpoint(FULL)");
    sqlite3_close(self->db);
    for (int attempt = 0; self->ready && attempt < CLOSE_ATTEMPTS; attempt++) {
        int status = connect_to(self, 0);
        if (status == SQLITE_OK) /* it is the step from TRUNCATE to DELETE that removes an idle journal */
            status = execute(self, "PRAGMA journal_mode = TRUNCATE; PRAGMA journal_mode = DELETE");
        sqlite3_close(self->db);
        if (status != SQLITE_BUSY && gs_part_size(self->path, GS_PART_JOURNAL) < 0)
            break;
        pause_at_random();
    }
    self->db = NULL;
    trace_file_abandon(self, false);
    if (self->claimed)
        claim_release(self->path);
}
