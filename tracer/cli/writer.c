#include "tracer/cli/writer.h"

#include "tracer/cli/guard.h"
#include "tracer/cli/say.h"
#include "tracer/cli/system.h"

#include <errno.h>

enum {
    COMMIT_EVERY_MS = 200,     /* soon enough for live alerts, and seldom enough to cost nothing */
    COMPLAIN_AFTER_MS = 5000,  /* shorter waits for a lock are routine */
    LAST_LOCK_WAIT_MS = 15000, /* a query or another writer ends in this time; a forgotten transaction never does */
    DIVERT_AFTER_MS = 5000,    /* many tasks that end together get their turn in this time */
    STUCK_AFTER_MS = 20,       /* no statement takes this long unless it waits for something */
    FAULT_RETRY_MS = 1000,     /* an attempt on a full disk costs real work */
    LOCK_RETRY_MS = 20
};

static void complain(writer *self, int status)
{
    int64_t now = monotonic_ms();
    if (!self->failing_since)
        self->failing_since = now;
    if (self->complained || (status == SQLITE_BUSY && now - self->failing_since < COMPLAIN_AFTER_MS))
        return;
    self->complained = true;
    say("cannot write %s: %s. The job is not affected, and gstrace keeps trying", self->store.file->name,
        sqlite3_errstr(status));
}

static void commit_waiting(writer *self)
{
    batch parcels = backlog_take(self->queue);
    if (!store_has_news(&self->store, &parcels))
        return;
    int status = store_commit(&self->store, &parcels, NULL);
    if (status == SQLITE_OK) {
        self->failing_since = 0;
        atomic_store(&self->launch, self->store.launch);
        return;
    }
    backlog_return(self->queue, &parcels);
    complain(self, status);
    sleep_ms(status == SQLITE_BUSY ? LOCK_RETRY_MS : FAULT_RETRY_MS);
}

static void *work(void *argument)
{
    writer *self = argument;
    do
        commit_waiting(self);
    while (!backlog_wait(self->queue, COMMIT_EVERY_MS));
    return NULL;
}

bool writer_start(writer *self, trace_file *file, backlog *queue, const char *program)
{
    *self = (writer){.queue = queue};
    store_init(&self->store, file, program);
    errno = pthread_create(&self->thread, NULL, work, self);
    return errno == 0;
}

bool writer_is_at_work(const writer *self)
{
    return !self->failing_since && monotonic_ms() - self->store.sql.last_success_ms < STUCK_AFTER_MS;
}

static int commit_despite_locks(writer *self, batch *parcels, const launch_ending *ending)
{
    /* With nothing committed yet, giving up loses nothing. */
    int64_t deadline = monotonic_ms() + (self->store.launch ? LAST_LOCK_WAIT_MS : DIVERT_AFTER_MS);
    int status;
    while ((status = store_commit(&self->store, parcels, ending)) == SQLITE_BUSY && monotonic_ms() < deadline &&
           !guard_was_interrupted()) {
        complain(self, status);
        sleep_ms(LOCK_RETRY_MS);
    }
    return status;
}

/* What did not fit may fit without its detail, and then at least the losses are on record. */
static bool salvage(writer *self, batch *parcels, const launch_ending *ending, int cause)
{
    bool worth_trying = cause != SQLITE_BUSY;
    int64_t layer_rows = batch_shed(parcels, LANE_LAYER_ROWS), records = 0;
    bool stored = worth_trying && store_commit(&self->store, parcels, ending) == SQLITE_OK;
    if (!stored) {
        records = batch_shed(parcels, LANE_RECORDS);
        stored = worth_trying && store_commit(&self->store, parcels, ending) == SQLITE_OK;
    }
    if (!stored || records || layer_rows)
        say("%s is incomplete (%s): the last %lld steps and %lld layer rows were not stored", self->store.file->name,
            sqlite3_errstr(cause), (long long)records, (long long)layer_rows);
    return stored;
}

bool writer_finish(writer *self, const launch_ending *ending)
{
    backlog_close(self->queue);
    pthread_join(self->thread, NULL);
    batch parcels = backlog_take(self->queue);
    int status = commit_despite_locks(self, &parcels, ending);
    if (status == SQLITE_BUSY && store_divert(&self->store))
        status = store_commit(&self->store, &parcels, ending);
    bool stored = status == SQLITE_OK || salvage(self, &parcels, ending, status);
    atomic_store(&self->launch, self->store.launch);
    store_discard(&self->store, &parcels);
    store_free(&self->store);
    return stored;
}
