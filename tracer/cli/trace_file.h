/* Opens and closes the trace as a file: what may be written to, with which journal, and what is left behind.
 * Any number of gstrace processes may do so with one path at one time. */
#ifndef GS_TRACE_FILE_H
#define GS_TRACE_FILE_H

#include <limits.h>
#include <sqlite3.h>
#include <stdbool.h>

typedef enum { JOURNAL_AUTO, JOURNAL_WAL, JOURNAL_ROLLBACK } journal_choice;

typedef struct {
    sqlite3 *db;
    char name[PATH_MAX]; /* as the user gave it */
    char path[PATH_MAX]; /* absolute, so that it is never taken for a URI or an option */
    bool use_wal;
    bool checked, ready;
} trace_file;

/* Opens a trace, a new file or an empty one. Anything else is left untouched, and one line says why.
 * A trace that someone holds locked is accepted, and is not yet `ready`. */
bool trace_file_open(trace_file *self, const char *name, journal_choice journal);

/* Checks the file, creates the schema and sets the journal, unless that is done. Returns an SQLite status. */
int trace_file_make_ready(trace_file *self);

/* Closes this trace and goes on with a new one beside it: db.sqlite becomes db.PID.sqlite.
 * If that cannot be opened, nothing changes. */
bool trace_file_divert(trace_file *self);

/* Leaves one self-contained file, unless another process still has it open. */
void trace_file_close(trace_file *self);

/* Whether a filesystem of this statfs type may be shared between hosts, where WAL's shared memory cannot work. */
bool filesystem_is_shared(unsigned long type);

#endif
