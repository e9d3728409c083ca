/* The thread that commits the backlog. A commit that fails is tried again for as long as the job runs,
 * since locks are released and disks are cleared. */
#ifndef GS_WRITER_H
#define GS_WRITER_H

#include "tracer/cli/store.h"

typedef struct {
    pthread_t thread;
    backlog *queue;
    store store;
    atomic_int_fast64_t launch;        /* 0 until the launch is in the trace */
    atomic_int_fast64_t failing_since; /* 0 while commits succeed */
    bool complained;
} writer;

/* Returns false with errno set if it fails. */
bool writer_start(writer *self, trace_file *file, backlog *queue, const char *program);

/* For any thread: rows are going in right now, with no lock, fault or slow disk in the way. */
bool writer_is_at_work(const writer *self);

/* Commits what is left along with the ending, in bounded time or until interrupted, and says what was lost if
 * anything was. A run that was locked out from the start goes to a new file. Nothing may be added to the backlog from
 * here on. True if the ending is in the trace. */
bool writer_finish(writer *self, const launch_ending *ending);

#endif
