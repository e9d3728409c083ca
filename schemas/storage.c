#include "schemas/storage.h"

#include "schemas/format.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* From SQLite's file format. */
enum {
    HEADER_BYTES = 100,
    JOURNAL_KIND_OFFSET = 19,
    JOURNAL_KIND_WAL = 2,
    COMMITS_OFFSET = 24,
    VERSION_OFFSET = 60,
    APPLICATION_OFFSET = 68,
    FIRST_LOCKED_BYTE = 0x40000000
};

gs_part_path gs_path_of(const char *trace, gs_part part)
{
    static const char *const suffixes[GS_PART_COUNT] = {"", "-wal", "-shm", "-journal", "-writer"};
    gs_part_path path;
    snprintf(path.text, sizeof path.text, "%s%s", trace, suffixes[part]);
    return path;
}

off_t gs_part_size(const char *trace, gs_part part)
{
    struct stat facts;
    return stat(gs_path_of(trace, part).text, &facts) == 0 ? facts.st_size : -1;
}

bool gs_path_leads_to(const char *path, int file)
{
    struct stat named, held;
    if (stat(path, &named) != 0)
        return errno != ENOENT && errno != ENOTDIR && errno != ESTALE;
    return fstat(file, &held) == 0 && named.st_dev == held.st_dev && named.st_ino == held.st_ino;
}

static uint32_t big_endian(const unsigned char *bytes)
{
    return (uint32_t)bytes[0] << 24 | (uint32_t)bytes[1] << 16 | (uint32_t)bytes[2] << 8 | bytes[3];
}

gs_header gs_header_of(int file)
{
    static const char magic[] = "SQLite format 3";
    unsigned char bytes[HEADER_BYTES] = {0};
    bool is_empty = pread(file, bytes, sizeof bytes, 0) == 0;
    return (gs_header){.is_empty = is_empty,
                       .is_ours = memcmp(bytes, magic, sizeof magic) == 0 &&
                                  big_endian(bytes + APPLICATION_OFFSET) == GS_APPLICATION_ID,
                       .uses_wal = bytes[JOURNAL_KIND_OFFSET] == JOURNAL_KIND_WAL,
                       .version = big_endian(bytes + VERSION_OFFSET),
                       .commits = big_endian(bytes + COMMITS_OFFSET)};
}

static int note_wal(void *has_log, int count, char **values, char **names)
{
    (void)count, (void)names;
    *(bool *)has_log = values[0] && strcmp(values[0], "wal") == 0;
    return 0;
}

bool gs_has_log(sqlite3 *db)
{
    bool has_log = false;
    sqlite3_exec(db, "PRAGMA journal_mode", note_wal, &has_log, NULL);
    return has_log;
}

/* Tries the first byte, which SQLite never locks. */
bool gs_locks_work(int file)
{
    if (fcntl(file, F_SETLK, &(struct flock){.l_type = F_RDLCK, .l_len = 1}) != 0)
        return errno == EAGAIN || errno == EACCES;
    fcntl(file, F_SETLK, &(struct flock){.l_type = F_UNLCK, .l_len = 1});
    return fcntl(file, F_GETLK, &(struct flock){.l_type = F_WRLCK, .l_len = 1}) == 0;
}

bool gs_is_in_use(int file)
{
    struct flock holder = {.l_type = F_WRLCK, .l_start = FIRST_LOCKED_BYTE};
    return fcntl(file, F_GETLK, &holder) == 0 && holder.l_type != F_UNLCK;
}

static _Thread_local bool must_not_create;

/* SQLite's own temporary files, which lie elsewhere, are the ones opened with O_EXCL. */
static int open_for_sqlite(const char *path, int flags, int mode)
{
    return open(path, must_not_create && !(flags & O_EXCL) ? flags & ~O_CREAT : flags, mode);
}

void gs_let_sqlite_create(bool allowed)
{
    sqlite3_vfs *system = sqlite3_vfs_find(NULL);
    must_not_create = !allowed;
    system->xSetSystemCall(system, "open", (sqlite3_syscall_ptr)open_for_sqlite);
}

/* /var/tmp comes before /tmp, which is often memory that counts against the job's limit. */
bool gs_make_temporary_folder(const char *program, char folder[PATH_MAX])
{
    const char *parents[] = {getenv("TMPDIR"), "/var/tmp", "/tmp"};
    for (size_t i = 0; i < sizeof parents / sizeof *parents; i++)
        if (parents[i] && parents[i][0] == '/' &&
            snprintf(folder, PATH_MAX, "%s/%s-XXXXXX", parents[i], program) < PATH_MAX && mkdtemp(folder))
            return true;
    folder[0] = '\0';
    return false;
}
