/* Writes batches to the trace, and keeps its launches, runs and processes. A batch is one transaction: if it fails,
 * neither the file nor the store has changed, and the same batch can be offered again. One thread at a time. */
#ifndef GS_STORE_H
#define GS_STORE_H

#include "tracer/cli/backlog.h"
#include "tracer/cli/shards.h"
#include "tracer/cli/tables.h"
#include "tracer/cli/trace_file.h"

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
    sender *senders;
    sql_runner sql;
    table_set tables;
    shard_list shards;
} store;

void store_init(store *self, trace_file *file, const char *program);

/* Whether a commit of this batch would change anything. */
bool store_has_news(const store *self, const batch *parcels);

/* Returns an SQLite status. On SQLITE_OK the batch is emptied. `ending` is NULL in all but the last commit. */
int store_commit(store *self, batch *parcels, const launch_ending *ending);

/* Goes on in a new file, if nothing has been committed to this one. */
bool store_divert(store *self);

/* Frees a batch that will never be committed. */
void store_discard(store *self, batch *parcels);

void store_free(store *self);

#endif
