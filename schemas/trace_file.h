/* Opens and closes the trace as a file: what may be written to, with which journal, and what is left behind.
 * Any number of gstrace processes may do so with one path at one time. */
#ifndef GS_TRACE_FILE_H
#define GS_TRACE_FILE_H

#include <limits.h>
#include <sqlite3.h>
#include <stdbool.h>

typedef enum { JOURNAL_AUTO, JOURNAL_WAL, JOURNAL_ROLLBACK } journal_choice;

enum { LONGEST_FILE_PROBLEM = 2 * PATH_MAX };

typedef struct {
    sqlite3 *db;
    int descriptor;      /* open for as long as `db`, since closing it would give up SQLite's locks */
    char name[PATH_MAX]; /* as the user gave it */
    char path[PATH_MAX]; /* absolute, so that it is never taken for a URI or an option */
    bool use_wal;
    bool claimed; /* it is written without locks; see claim.h */
    bool checked, ready;
    bool is_claimed_by_another;
    char problem[LONGEST_FILE_PROBLEM]; /* why it was not opened */
} trace_file;

/* Opens a trace, a new file or an empty one. Anything else is left untouched, and one line says why.
 * A trace that someone holds locked is accepted, and is not yet `ready`. */
bool trace_file_open(trace_file *self, const char *name, journal_choice journal);

/* The same, but says nothing. */
bool trace_file_try(trace_file *self, const char *name, journal_choice journal);

/* Checks the file, brings it to the current format and sets the journal, unless that is done. Returns an SQLite status.
 */
int trace_file_make_ready(trace_file *self);

/* Closes a trace whose path now leads elsewhere, and touches nothing by name. With `is_sound`, the log's rows are first
 * moved into the file itself, which the job may have kept under another name. */
void trace_file_abandon(trace_file *self, bool is_sound);

/* Leaves one self-contained file, unless another process still has it open. */
void trace_file_close(trace_file *self);

/* Whether a filesystem of this statfs type may be shared between hosts, where WAL's shared memory cannot work. */
bool filesystem_is_shared(unsigned long type);

#endif
