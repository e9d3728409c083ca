/* Notices when someone else deletes, moves, cuts or overwrites an open trace, or a file that belongs to it. SQLite
 * would go on writing to a file that has no name any more, or into whatever has taken its place. */
#ifndef GS_ANCHOR_H
#define GS_ANCHOR_H

#include "schemas/storage.h"
#include "schemas/trace_file.h"

/* The files as they were after the last commit. Each is held open, so that its inode cannot pass to another file. */
typedef struct {
    bool is_set;
    char path[PATH_MAX];
    int files[GS_PART_COUNT]; /* -1 for one that was not there */
    off_t sizes[GS_PART_COUNT];
    gs_header header;
    struct timespec changed;
} anchor;

/* After opening and after each commit. Until anchor_release, SQLite begins no write to a trace that is spoiled. */
void anchor_set(anchor *self, const trace_file *file);

/* Whether every file is where it was, and as SQLite left it. */
bool anchor_holds(const anchor *self);

/* Whether anyone has written to the trace since, which may have been another gstrace. */
bool anchor_was_touched(const anchor *self);

/* Whether the trace was cut or overwritten. */
bool anchor_was_overwritten(const anchor *self);

/* Whether that happened to the trace or to its log, so that SQLite must do nothing more with them. */
bool anchor_is_spoiled(const anchor *self);

/* The trace's present name, if it still has one. */
bool anchor_locate(const anchor *self, char path[PATH_MAX]);

/* Removes those of the held files that still lie beside the old path. SQLite would apply them to its next file. */
void anchor_remove_leftovers(const anchor *self);

/* Only once SQLite has closed the trace, since closing any descriptor of a file gives up the process's locks on it. */
void anchor_release(anchor *self);

#endif
