/* Loads an attempt's processes, and merges their records into rounds. */
#include "analyzer/trace/internal.h"
#include "schemas/logged.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define LAUNCH_COLUMNS "l.program, l.stopped_by, l.note, l.host, l.pid, l.ended, l.exit_code, l.signal"

static void free_launch(launch *unused)
{
    free(unused->program);
    free(unused->stopped_by);
    free(unused->note);
    free(unused->host);
}

static void read_launch(launch *into, sqlite3_stmt *row)
{
    free_launch(into);
    *into = (launch){.program = column_string(row, 0),
                     .stopped_by = column_string(row, 1),
                     .note = column_string(row, 2),
                     .host = column_string(row, 3),
                     .pid = (int)column_count(row, 4, INT_MAX, 0),
                     .ended = sqlite3_column_type(row, 5) != SQLITE_NULL,
                     .exit_code = (int)column_count(row, 6, INT_MAX, -1),
                     .signal = (int)column_count(row, 7, INT_MAX, 0)};
}

static void read_new_notes(process *owner)
{
    enum { MOST_NOTES = 256 };
    trace_file *file = owner->reader->file;
    sqlite3_stmt *rows = file_prepare(file, "SELECT text FROM notes WHERE process = ? ORDER BY id LIMIT -1 OFFSET ?");
    sqlite3_bind_int64(rows, 1, owner->reader->id);
    sqlite3_bind_int64(rows, 2, (int64_t)owner->notes.count);
    while (owner->notes.count < MOST_NOTES && file_step(file, rows) && sqlite3_column_type(rows, 0) != SQLITE_NULL)
        *LIST_PUSH(owner->notes) = column_string(rows, 0);
    sqlite3_finalize(rows);
}

/* The search goes on from the one that was found last, since each refresh lists them in much the same order. */
static process *process_for(attempt *opened, trace_file *file, sqlite3_stmt *row)
{
    int64_t id = sqlite3_column_int64(row, 8);
    size_t count = opened->processes.count, *at = &opened->reader->last_found;
    for (size_t i = 0; i < count; i++) {
        *at = *at + 1 < count ? *at + 1 : 0;
        process *known = opened->processes.items[*at];
        if (known->reader->id == id && known->reader->file == file)
            return known;
    }
    process *added = allocate(1, sizeof *added);
    *added = (process){.index = opened->processes.count,
                       .rank = (int)column_count(row, 9, INT_MAX, 0),
                       .host = column_string(row, 10),
                       .script = column_string(row, 11),
                       .front_end = column_string(row, 12),
                       .reader = allocate(1, sizeof *added->reader)};
    added->is_c = same_string(added->front_end, "c");
    added->has_calls = !added->front_end || strncmp(added->front_end, GS_LOG_FRONT_END, strlen(GS_LOG_FRONT_END)) != 0;
    added->reader->file = file;
    added->reader->id = id;
    added->reader->first = count > 0 ? opened->processes.items[0] : NULL;
    added->reader->next = (record){.process = added, .seq = -1};
    if (file->unknown_columns.count > 0)
        process_pass_over(added, "columns", text_of(&file->unknown_columns));
    return *LIST_PUSH(opened->processes) = added;
}

static void read_part(attempt *opened, const run_part *part, bool is_first)
{
    sqlite3_stmt *rows = file_prepare(
        part->file, "SELECT " LAUNCH_COLUMNS ", p.id, p.rank, p.host, p.script, p.front_end, p.backend, p.ended, "
                    "p.clean_exit, p.dropped_records, p.dropped_layer_rows FROM runs r "
                    "LEFT JOIN processes p ON p.run = r.id LEFT JOIN launches l ON l.id = ifnull(p.launch, r.launch) "
                    "WHERE r.id = ? ORDER BY p.rank");
    sqlite3_bind_int64(rows, 1, part->run);
    for (; file_step(part->file, rows); is_first = false) {
        if (is_first)
            read_launch(&opened->launch, rows);
        if (sqlite3_column_type(rows, 8) == SQLITE_NULL)
            continue;
        process *each = process_for(opened, part->file, rows);
        read_launch(&each->launch, rows);
        free(each->backend);
        each->backend = column_string(rows, 13);
        each->ended = sqlite3_column_type(rows, 14) != SQLITE_NULL || each->launch.ended;
        each->clean_exit = sqlite3_column_int(rows, 15);
        each->dropped_records = column_count(rows, 16, INT64_MAX >> 32, 0);
        each->dropped_layer_rows = column_count(rows, 17, INT64_MAX >> 24, 0);
        read_new_notes(each);
    }
    sqlite3_finalize(rows);
}

static bool has_failed(const attempt *opened)
{
    const job *files = opened->reader->job;
    for (size_t i = 0; i < files->file_count; i++) {
        if (files->files[i].failed)
            return true;
    }
    return false;
}

bool attempt_refresh(attempt *opened)
{
    attempt_pause(opened);
    const attempt_entry *entry = job_find(opened->reader->job, opened->number);
    for (size_t i = 0; entry && i < entry->parts.count; i++)
        read_part(opened, &entry->parts.items[i], i == 0);
    return !has_failed(opened);
}

static void release_files(const attempt *opened)
{
    const job *files = opened->reader->job;
    for (size_t i = 0; i < files->file_count; i++)
        file_release(&files->files[i]);
}

void attempt_pause(attempt *opened)
{
    for (size_t i = 0; i < opened->processes.count; i++)
        read_ahead_drop(opened->processes.items[i]->reader);
    release_files(opened);
}

static double last_scale_of(const attempt_entry *entry)
{
    const run_part *part = &entry->parts.items[0];
    sqlite3_stmt *row = file_prepare(part->file, "SELECT scale FROM records WHERE scaler IS NOT NULL AND process = "
                                                 "(SELECT min(id) FROM processes WHERE run = ?) ORDER BY seq DESC");
    sqlite3_bind_int64(row, 1, part->run);
    double scale = file_step(part->file, row) ? column_real(row, 0) : NAN;
    sqlite3_finalize(row);
    return scale;
}

attempt *attempt_open(job *files, int number)
{
    int latest = job_latest(files);
    const attempt_entry *entry = latest > 0 ? job_find(files, number ? number : latest) : NULL;
    if (latest == 0)
        complain("%s holds no run yet: its job has not begun to train, or gstrace was killed first",
                 files->files[0].path);
    else if (latest > 0 && !entry)
        complain("there is no run %d in %s; the latest is %d", number, files->files[0].path, latest);
    if (!entry)
        return NULL;

    attempt *opened = allocate(1, sizeof *opened);
    *opened = (attempt){.number = number ? number : latest,
                        .path = entry->parts.items[0].file->path,
                        .world_size = (int)entry->world_size,
                        .start_time = entry->start_time,
                        .previous_scale = entry > files->attempts.items ? last_scale_of(entry - 1) : NAN,
                        .files_without_it = (int)(files->file_count - entry->parts.count),
                        .reader = allocate(1, sizeof *opened->reader)};
    opened->reader->job = files;
    for (size_t i = 0; i < files->file_count; i++)
        file_learn_columns(&files->files[i]);
    if (attempt_refresh(opened))
        return opened;
    attempt_close(opened);
    return NULL;
}

static void free_process(process *unused)
{
    process_free_definitions(unused);
    for (size_t i = 0; i < unused->notes.count; i++)
        free(unused->notes.items[i]);
    for (size_t i = 0; i < unused->passed_over.count; i++)
        free(unused->passed_over.items[i]);
    free_launch(&unused->launch);
    read_ahead_free(&unused->reader->ahead);
    read_ahead_free(&unused->reader->coming);
    void *owned[] = {unused->passed_over.items,
                     unused->reader->calls.items,
                     unused->steps.items,
                     unused->notes.items,
                     unused->host,
                     unused->script,
                     unused->front_end,
                     unused->backend,
                     unused->reader->rows.items,
                     unused->reader,
                     unused};
    for (size_t i = 0; i < COUNT_OF(owned); i++)
        free(owned[i]);
}

void attempt_close(attempt *opened)
{
    if (!opened)
        return;
    release_files(opened);
    for (size_t i = opened->processes.count; i-- > 0;)
        free_process(opened->processes.items[i]);
    free_launch(&opened->launch);
    free(opened->processes.items);
    free(opened->reader->round.items);
    free(opened->reader);
    free(opened);
}

/* A record without an update has no place among the ranks, and goes first, alone. */
static int compare_places(const struct process_reader *a, const struct process_reader *b)
{
    if (a->next.optimizer == GS_NONE || b->next.optimizer == GS_NONE)
        return a->next.optimizer == GS_NONE && b->next.optimizer != GS_NONE ? -1 : 1;
    if (a->collective != b->collective)
        return a->collective < b->collective ? -1 : 1;
    return (a->ordinal > b->ordinal) - (a->ordinal < b->ordinal);
}

static int by_rank(const void *a, const void *b)
{
    int first = (*(record *const *)a)->process->rank, second = (*(record *const *)b)->process->rank;
    return (first > second) - (first < second);
}

/* Each rank has recorded its shard's share of the norms. */
static void sum_shards(record *const *records, size_t count)
{
    double pre = 0, post = 0, applied = 0;
    for (size_t i = 0; i < count; i++) {
        if (records[i]->shard != GS_SHARD_OF_ONE_RANK)
            return;
        pre = hypot(pre, records[i]->norm_pre_unscale);
        post = hypot(post, records[i]->norm_post_unscale);
        applied = hypot(applied, records[i]->norm_applied);
    }
    for (size_t i = 0; i < count; i++) {
        records[i]->norm_pre_unscale = pre;
        records[i]->norm_post_unscale = post;
        records[i]->norm_applied = applied;
        records[i]->shard = GS_SHARDS_SUMMED;
    }
}

bool attempt_holds_records(const attempt *opened)
{
    for (size_t i = 0; i < opened->processes.count; i++) {
        if (opened->processes.items[i]->reader->has_record)
            return true;
    }
    return false;
}

int attempt_next(attempt *opened, read_mode mode, round_of_records *next)
{
    struct attempt_reader *reader = opened->reader;
    bool in_order = true;
    reader->round.count = 0;
    for (size_t i = 0; i < opened->processes.count; i++) {
        process *each = opened->processes.items[i];
        if (i + 1 < opened->processes.count)
            process_prefetch(opened->processes.items[i + 1]);
        if (!each->reader->has_record)
            process_read_record(each, opened->processes.count);
        if (each->reader->file->failed)
            return -1;
        if (!each->reader->has_record && mode == READ_IN_STEP && !each->ended)
            return 0;
        if (!each->reader->has_record)
            continue;
        const process *last = reader->round.count ? reader->round.items[reader->round.count - 1]->process : NULL;
        int order = last ? compare_places(each->reader, last->reader) : 0;
        if (order < 0)
            reader->round.count = 0;
        if (order <= 0)
            *LIST_PUSH(reader->round) = &each->reader->next;
        in_order &= !last || last->rank < each->rank;
    }
    if (!in_order)
        qsort(reader->round.items, reader->round.count, sizeof *reader->round.items, by_rank);
    if (reader->round.count == (size_t)opened->world_size)
        sum_shards(reader->round.items, reader->round.count);
    for (size_t i = 0; i < reader->round.count; i++)
        reader->round.items[i]->process->reader->has_record = false;
    if (reader->round.count == 0)
        release_files(opened);
    else
        read_ahead_go_on(opened);
    *next = (round_of_records){reader->round.items, reader->round.count};
    return reader->round.count > 0;
}
