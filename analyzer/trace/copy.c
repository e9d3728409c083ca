/* Reads a trace through a private copy, where SQLite cannot read it in place: the filesystem has no locks, or a log or
 * a journal must be applied first. A copy counts only if no writer touched the files while it was made. */
#include "analyzer/trace/internal.h"
#include "analyzer/util/text.h"
#include "schemas/common/system.h"
#include "schemas/format.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

enum {
    COPY_PATIENCE_MS = 15000, /* a writer without locks leaves a pause for a copy several times in this time */
    RETRY_MS = 10,
    REST_PER_COPY = 20, /* so that following a live trace spends a twentieth of the time on copies */
    CHUNK_BYTES = 1 << 16
};

/* The trace is stamped again last, which shows a commit that ended while its journal was being looked at. The files are
 * opened anew, since that is when NFS asks the server. */
static file_stamp stamp_of(const char *trace)
{
    static const gs_part parts[STAMPED_PARTS] = {GS_PART_MAIN, GS_PART_JOURNAL, GS_PART_WAL, GS_PART_MAIN};
    file_stamp stamp = {0};
    for (int i = 0; i < STAMPED_PARTS; i++) {
        struct stat facts;
        int file = open(gs_path_of(trace, parts[i]).text, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
        if (file < 0)
            continue;
        if (fstat(file, &facts) == 0 && read(file, stamp.parts[i].head, STAMPED_BYTES) > 0) {
            stamp.parts[i].size = facts.st_size;
            stamp.parts[i].changed_s = facts.st_mtim.tv_sec;
            stamp.parts[i].changed_ns = facts.st_mtim.tv_nsec;
        }
        close(file);
    }
    return stamp;
}

bool copy_is_outdated(const trace_file *file)
{
    file_stamp now = stamp_of(file->real_path);
    return memcmp(&now, &file->stamp, sizeof now) != 0;
}

/* A journal that ends in SQLite's magic number names another file, which applying it would delete. */
static bool names_another_file(int journal)
{
    static const unsigned char magic[] = {0xd9, 0xd5, 0x05, 0xf9, 0x20, 0xa1, 0x63, 0xd7};
    unsigned char tail[sizeof magic];
    return pread(journal, tail, sizeof tail, lseek(journal, 0, SEEK_END) - (off_t)sizeof tail) == sizeof tail &&
           memcmp(tail, magic, sizeof magic) == 0;
}

static bool copy_bytes(int from, int to)
{
    char chunk[CHUNK_BYTES];
    ssize_t count;
    while ((count = read(from, chunk, sizeof chunk)) > 0) {
        errno = ENOSPC; /* of a short write */
        if (write(to, chunk, (size_t)count) != count)
            return false;
    }
    return count == 0;
}

static bool copy_part(const trace_file *file, const char *copy, gs_part part)
{
    gs_part_path source = gs_path_of(file->real_path, part);
    struct stat facts;
    unlink(gs_path_of(copy, part).text);
    if (stat(source.text, &facts) != 0 ? errno == ENOENT : !S_ISREG(facts.st_mode) || facts.st_size == 0)
        return true;
    int from = open(source.text, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (from < 0)
        return errno == ENOENT ||
               complain("%s cannot be read without %s: %s", file->path, source.text, strerror(errno));
    int to = open(gs_path_of(copy, part).text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    bool copied = (to >= 0 && copy_bytes(from, to)) ||
                  complain("%s can be read only through a copy, and %s cannot be made: %s. Set TMPDIR to another place",
                           file->path, copy, strerror(errno));
    if (copied && part == GS_PART_JOURNAL && names_another_file(to))
        copied = complain("%s is not a journal that gstrace wrote", source.text);
    close(from);
    close(to);
    return copied;
}

static bool is_interrupted(void)
{
    sigset_t pending;
    return sigpending(&pending) == 0 && (sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM));
}

static bool copy_parts(trace_file *file, const char *copy)
{
    for (int64_t deadline = monotonic_ms() + COPY_PATIENCE_MS;; sleep_ms(RETRY_MS)) {
        int64_t start = monotonic_ms();
        file->stamp = stamp_of(file->real_path);
        if (!copy_part(file, copy, GS_PART_MAIN) || !copy_part(file, copy, GS_PART_JOURNAL) ||
            !copy_part(file, copy, GS_PART_WAL))
            return false;
        file->next_copy_ms = monotonic_ms() + REST_PER_COPY * (monotonic_ms() - start);
        if (!copy_is_outdated(file))
            return true;
        if (monotonic_ms() > deadline || is_interrupted())
            return complain("%s kept changing while it was read, and cannot be locked. Try again", file->path);
    }
}

/* With the file to itself, SQLite applies a log without shared memory. After that it needs no name for the file. */
static int open_copy(const char *copy, sqlite3 **db)
{
    int status = sqlite3_open_v2(copy, db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, "unix-none");
    if (status != SQLITE_OK)
        return status;
    sqlite3_exec(*db, "PRAGMA locking_mode = EXCLUSIVE", NULL, NULL, NULL);
    file_restrain(*db);
    return sqlite3_exec(*db, "PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY", NULL, NULL, NULL);
}

/* The prepared statements belong to the first connection, so a later copy is poured into that. */
static int adopt(trace_file *file, sqlite3 *fresh)
{
    if (!file->db) {
        file->db = fresh;
        sqlite3_db_config(fresh, SQLITE_DBCONFIG_DEFENSIVE, 0, NULL);
        int status = sqlite3_exec(fresh, "PRAGMA journal_mode = OFF", NULL, NULL, NULL);
        file_restrain(fresh);
        return status;
    }
    sqlite3_backup *pouring = sqlite3_backup_init(file->db, "main", fresh, "main");
    sqlite3_backup_step(pouring, -1);
    return sqlite3_backup_finish(pouring);
}

static bool open_and_adopt(trace_file *file, const char *copy)
{
    sqlite3 *fresh = NULL;
    gs_let_sqlite_create(true);
    int status = open_copy(copy, &fresh);
    if (status == SQLITE_OK)
        status = adopt(file, fresh);
    if (fresh != file->db)
        sqlite3_close(fresh);
    gs_let_sqlite_create(false);
    gs_format format = status == SQLITE_NOTADB    ? GS_FORMAT_FOREIGN
                       : status == SQLITE_CORRUPT ? GS_FORMAT_DAMAGED
                                                  : GS_FORMAT_UNREADABLE;
    return status == SQLITE_OK || complain("%s %s (%s)", file->path, gs_format_problem(format), sqlite3_errstr(status));
}

/* Signals wait while the copy has a name, so that none leaves it behind. */
bool copy_take(trace_file *file)
{
    file_take_back(file);
    char folder[PATH_MAX];
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    bool taken = gs_make_temporary_folder("gsanalyze", folder) ||
                 complain("%s can be read only through a copy, and no temporary folder can be made: %s. Set TMPDIR",
                          file->path, strerror(errno));
    if (taken) {
        text copy = {0};
        text_add(&copy, "%s/copy", folder);
        taken = copy_parts(file, text_of(&copy)) && open_and_adopt(file, text_of(&copy));
        for (gs_part part = GS_PART_MAIN; part < GS_PART_COUNT; part++)
            unlink(gs_path_of(text_of(&copy), part).text);
        rmdir(folder);
        text_free(&copy);
    }
    sigprocmask(SIG_SETMASK, &before, NULL);
    return taken;
}
