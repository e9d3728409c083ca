/* Matches the runs in a job's files into attempts. */
#include "analyzer/trace/internal.h"

#include <limits.h>
#include <stdlib.h>

static const double LATEST_TIME = 1e10; /* the year 2286 */

static void free_entry(attempt_entry *entry)
{
    free(entry->job);
    free(entry->parts.items);
    free(entry->ranks.items);
}

static void forget_attempts(job *opened)
{
    while (opened->attempts.count > 0)
        free_entry(&opened->attempts.items[--opened->attempts.count]);
}

static bool may_join(const attempt_entry *known, const attempt_entry *run, bool by_job_id)
{
    if (known->world_size == 1 || known->world_size != run->world_size ||
        (by_job_id && !same_string(known->job, run->job)) ||
        known->parts.items[known->parts.count - 1].file == run->parts.items[0].file)
        return false;
    for (size_t i = 0; i < known->ranks.count; i++) {
        for (size_t j = 0; j < run->ranks.count; j++) {
            if (known->ranks.items[i] == run->ranks.items[j])
                return false;
        }
    }
    return true;
}

/* Having run at the same time counts for more than the same restart count, since torchrun counts only the restarts
 * that a node's own workers caused. */
static attempt_entry *attempt_of(job *opened, const attempt_entry *run, bool by_job_id)
{
    attempt_entry *same_restart = NULL;
    for (size_t i = 0; opened->file_count > 1 && i < opened->attempts.count; i++) {
        attempt_entry *known = &opened->attempts.items[i];
        if (!may_join(known, run, by_job_id))
            continue;
        if (known->started < run->ended && run->started < known->ended)
            return known;
        if (!same_restart && known->restart == run->restart)
            same_restart = known;
    }
    return same_restart;
}

/* Takes over the run. */
static void add_run(job *opened, attempt_entry *run, bool by_job_id)
{
    attempt_entry *known = attempt_of(opened, run, by_job_id);
    if (!known) {
        *LIST_PUSH(opened->attempts) = *run;
        return;
    }
    *LIST_PUSH(known->parts) = run->parts.items[0];
    for (size_t i = 0; i < run->ranks.count; i++)
        *LIST_PUSH(known->ranks) = run->ranks.items[i];
    free_entry(run);
}

/* Newest first, so that the latest attempts match even if one node has more history than the others. */
static void add_runs(job *opened, trace_file *file, bool by_job_id)
{
    sqlite3_stmt *rows = file_prepare(file, "SELECT r.id, r.job, r.restart, r.world_size, r.started, p.rank, "
                                            "ifnull(p.ended, r.started + (SELECT elapsed_ms / 1e3 FROM records "
                                            "WHERE process = p.id ORDER BY seq DESC LIMIT 1)) FROM runs r "
                                            "LEFT JOIN processes p ON p.run = r.id ORDER BY r.id DESC");
    for (bool more = file_step(file, rows); more;) {
        int64_t id = sqlite3_column_int64(rows, 0);
        double started = sqlite3_column_double(rows, 4);
        attempt_entry run = {.job = column_string(rows, 1),
                             .restart = sqlite3_column_int64(rows, 2),
                             .world_size = column_count(rows, 3, INT_MAX, 1),
                             .ended = sqlite3_column_double(rows, 6),
                             .start_time = started > 0 && started < LATEST_TIME ? started : 0,
                             .started = opened->file_count > 1 ? started : (double)id};
        *LIST_PUSH(run.parts) = (run_part){file, id};
        for (; more && sqlite3_column_int64(rows, 0) == id; more = file_step(file, rows))
            *LIST_PUSH(run.ranks) = (int)column_count(rows, 5, INT_MAX, -1);
        add_run(opened, &run, by_job_id);
    }
    sqlite3_finalize(rows);
}

static int by_start(const void *a, const void *b)
{
    double first = ((const attempt_entry *)a)->started, second = ((const attempt_entry *)b)->started;
    return (first > second) - (first < second);
}

/* Gives whether any attempt spans files. */
static bool list_attempts(job *opened, bool by_job_id)
{
    forget_attempts(opened);
    for (size_t i = 0; i < opened->file_count; i++)
        add_runs(opened, &opened->files[i], by_job_id);
    if (opened->attempts.count > 0)
        qsort(opened->attempts.items, opened->attempts.count, sizeof(attempt_entry), by_start);
    for (size_t i = 0; i < opened->attempts.count; i++) {
        if (opened->attempts.items[i].parts.count > 1)
            return true;
    }
    return false;
}

static int number_of(const job *opened, size_t index)
{
    int64_t run = opened->attempts.items[index].parts.items[0].run;
    return opened->file_count == 1 && run > 0 && run < INT_MAX ? (int)run : (int)index + 1;
}

int job_latest(job *opened)
{
    /* Nodes may know the job by different names, as by the address at which each reaches the first. */
    bool spans = list_attempts(opened, true) || opened->file_count == 1 || list_attempts(opened, false);
    for (size_t i = 0; i < opened->file_count; i++) {
        if (opened->files[i].failed)
            return -1;
    }
    if (!spans) {
        complain("%s and %s are not nodes of one job, so give one at a time", opened->files[0].path,
                 opened->files[1].path);
        return -1;
    }
    return opened->attempts.count ? number_of(opened, opened->attempts.count - 1) : 0;
}

const attempt_entry *job_find(const job *opened, int number)
{
    for (size_t i = opened->attempts.count; i-- > 0;) {
        if (number_of(opened, i) == number)
            return &opened->attempts.items[i];
    }
    return NULL;
}

bool job_attempt_has_launch(job *opened, int number, int64_t launch_id)
{
    const attempt_entry *entry = job_find(opened, number);
    trace_file *file = &opened->files[0];
    if (!entry || entry->parts.items[0].file != file)
        return false;
    sqlite3_stmt *row = file_prepare(file, "SELECT 1 FROM runs WHERE id = ?1 AND launch = ?2 "
                                           "UNION ALL SELECT 1 FROM processes WHERE run = ?1 AND launch = ?2");
    sqlite3_bind_int64(row, 1, entry->parts.items[0].run);
    sqlite3_bind_int64(row, 2, launch_id);
    bool found = file_step(file, row);
    sqlite3_finalize(row);
    return found;
}

bool job_last_launch(job *opened, launch *last, int64_t *id)
{
    trace_file *file = &opened->files[0];
    sqlite3_stmt *row = file_prepare(file, "SELECT id, host, pid, ended FROM launches ORDER BY id DESC LIMIT 1");
    bool found = file_step(file, row);
    if (found) {
        free(opened->last_host);
        opened->last_host = column_string(row, 1);
        *id = sqlite3_column_int64(row, 0);
        *last = (launch){.host = opened->last_host,
                         .pid = (int)column_count(row, 2, INT_MAX, 0),
                         .ended = sqlite3_column_type(row, 3) != SQLITE_NULL};
    }
    sqlite3_finalize(row);
    return found;
}

job *job_open(char *const *paths, size_t count)
{
    job *opened = allocate(1, sizeof *opened);
    opened->files = allocate(count, sizeof *opened->files);
    while (opened->file_count < count) {
        size_t i = opened->file_count++;
        if (!file_open(&opened->files[i], paths[i])) {
            job_close(opened);
            return NULL;
        }
    }
    return opened;
}

void job_close(job *opened)
{
    if (!opened)
        return;
    forget_attempts(opened);
    for (size_t i = 0; i < opened->file_count; i++)
        file_close(&opened->files[i]);
    free(opened->attempts.items);
    free(opened->files);
    free(opened->last_host);
    free(opened);
}
