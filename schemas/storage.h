/* A trace as files on a disk: what lies beside it, and what its filesystem allows. Shared by writers and readers. */
#ifndef GS_STORAGE_H
#define GS_STORAGE_H

#include <limits.h>
#include <sqlite3.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

/* The trace itself, SQLite's three files beside it, and the mark of its one writer where there are no locks. */
typedef enum { GS_PART_MAIN, GS_PART_WAL, GS_PART_SHM, GS_PART_JOURNAL, GS_PART_CLAIM, GS_PART_COUNT } gs_part;

typedef struct {
    char text[PATH_MAX + sizeof "-journal"];
} gs_part_path;

/* `trace` holds no symbolic link, since SQLite puts its files beside the target. */
gs_part_path gs_path_of(const char *trace, gs_part part);

/* -1 if it is not there. */
off_t gs_part_size(const char *trace, gs_part part);

/* Whether the path leads to that open file. A path that cannot be searched just now counts as unchanged. */
bool gs_path_leads_to(const char *path, int file);

/* The first bytes of a trace, read without SQLite. */
typedef struct {
    bool is_empty, is_ours, uses_wal;
    uint32_t version, commits; /* commits to a write-ahead log are not counted */
} gs_header;

gs_header gs_header_of(int file);

/* Whether the connection works with a write-ahead log, which may have been another process's choice. */
bool gs_has_log(sqlite3 *db);

/* False on Lustre without `flock`, and on NFS without its lock service. */
bool gs_locks_work(int file);

/* Whether another process has the trace open with a write-ahead log, or is in a transaction. */
bool gs_is_in_use(int file);

/* While this is off, SQLite fails with SQLITE_CANTOPEN where the calling thread would make a file beside a trace. A
 * file that appears in a folder while the job removes that folder would make the job fail. It is on at first. */
void gs_let_sqlite_create(bool allowed);

/* Makes a private folder for temporary files, named after the program. False with errno set if it fails. */
bool gs_make_temporary_folder(const char *program, char folder[PATH_MAX]);

#endif
