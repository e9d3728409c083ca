/* Writes batches to the trace, and keeps its launches, runs and processes. A batch is one transaction: if it fails,
 * neither the file nor the store has changed, and the same batch can be offered again. All that was committed
 * is kept, so that it can be written again to another file. One thread at a time. */
#ifndef GS_STORE_H
#define GS_STORE_H

#include "schemas/trace_file.h"
#include "tracer/cli/collect/backlog.h"
#include "tracer/cli/collect/shards.h"
#include "tracer/cli/collect/spool.h"
#include "tracer/cli/collect/tables.h"

typedef struct {
    double time;
    int exit_code;          /* -1 if there is none */
    int signal;             /* 0 if there is none */
    const char *stopped_by; /* or NULL */
    const char *note;       /* stored only if no process trained */
} launch_ending;

typedef struct {
    trace_file *file;
    const char *program;
    double started;
    int64_t launch; /* 0 until the first commit */
    bool saw_training;
    bool checkpoint_is_due; /* a process is only in the log, and not yet in the file itself */
    sender *senders;        /* those that have ended too */
    batch kept;             /* the essential parcels that were committed */
    spool spool;            /* the others, once the caller has opened it */
    sql_runner sql;
    table_set tables;
    shard_list shards;
} store;

void store_init(store *self, trace_file *file, const char *program);

/* Whether a commit of this batch would change anything. */
bool store_has_news(const store *self, const batch *parcels);

/* Returns an SQLite status. On SQLITE_OK the batch is emptied. `ending` is NULL in all but the last commit.
 * SQLITE_NOTFOUND means that the file no longer holds this launch. */
int store_commit(store *self, batch *parcels, const launch_ending *ending);

/* Lets go of the file, which may then be closed, or be replaced by another. */
void store_detach(store *self);

/* Writes all that was ever committed to the present file, in one transaction, and returns an SQLite status. The file
 * may already hold the beginning of this launch. Rows that the spool had no room for are counted as dropped. */
int store_write_again(store *self);

/* Frees a batch that will never be committed. */
void store_discard(store *self, batch *parcels);

void store_free(store *self);

#endif
