/* Fetches each process's records from SQLite in batches, with their layer rows.
 *
 * No query stays open between batches. SQLite walks all open cursors whenever it opens or closes one, so a cursor for
 * each rank would make the time grow with the square of the ranks.
 *
 * Fetching is nearly half of a report's work. So where the processes are few, a second thread fetches their next
 * batches while these are analysed. It has the file's connection to itself until file_take_back. */
#include "analyzer/trace/internal.h"
#include "analyzer/trace/rows.h"

#include <stdlib.h>
#include <string.h>

enum {
    SMALL_BATCH_BYTES = 20 << 10, /* enough to pay for the search in the table */
    ALL_BATCHES_BYTES = 512 << 10,
    STACK_BYTES = 512 << 10,        /* the default of 8 MB counts against a limit on memory */
    MOST_PROCESSES_FOR_A_THREAD = 8 /* with more, a batch takes hardly longer than starting a thread does */
};

static _Thread_local bool is_fetcher;

static void take_record(sqlite3_context *call, int count, sqlite3_value **values)
{
    (void)count;
    read_ahead *batch = ((trace_file *)sqlite3_user_data(call))->filling;
    gs_record_row *row = LIST_PUSH(batch->rows);
    rows_decode_record(values, row);
    LIST_RESERVE(batch->operands, batch->operands.count + row->operands.size + 1);
    if (row->operands.size > 0)
        memcpy(batch->operands.items + batch->operands.count, row->operands.data, row->operands.size);
    batch->operands.count += row->operands.size;
}

bool read_ahead_prepare(trace_file *file)
{
    return sqlite3_create_function(file->db, "take_record", gs_tables[GS_RECORDS].column_count,
                                   SQLITE_UTF8 | SQLITE_DIRECTONLY, file, take_record, NULL, NULL) == SQLITE_OK;
}

/* Gives the next `seq` that has any. */
static int64_t fetch_layer_rows(const struct process_reader *reader, read_ahead *batch, int64_t seq)
{
    gs_layer_row row = {.seq = seq};
    sqlite3_stmt *rows = file_query(reader->file, GS_LAYER_ROWS, reader->id, seq);
    while (row.seq == seq && file_step(reader->file, rows)) {
        rows_read(GS_LAYER_ROWS, rows, &row);
        if (row.seq == seq)
            *LIST_PUSH(batch->layer_rows) = row;
    }
    sqlite3_reset(rows);
    return row.seq == seq ? INT64_MAX : row.seq; /* a damaged one is unknown, and so lower */
}

static size_t bytes_in(const read_ahead *batch)
{
    return batch->rows.count * sizeof(gs_record_row) + batch->operands.count +
           batch->layer_rows.count * sizeof(gs_layer_row);
}

static void empty(read_ahead *batch)
{
    batch->rows.count = batch->operands.count = batch->layer_rows.count = 0;
    batch->rows_taken = batch->operands_taken = batch->layer_rows_taken = 0;
    batch->is_last = false;
}

static void fill(const struct process_reader *reader, read_ahead *batch, int64_t last_seq)
{
    sqlite3_stmt *rows = file_query(reader->file, GS_RECORDS, reader->id, last_seq + 1);
    read_ahead filled = *batch; /* `batch` shares a cache line with what the other thread writes */
    empty(&filled);
    size_t most = reader->batch_bytes;
    trace_file *file = reader->file;
    file->filling = &filled;
    for (int64_t next_with_layers = -1; !filled.is_last && bytes_in(&filled) < most;) {
        filled.is_last = !file_step(file, rows);
        int64_t seq = filled.is_last ? -1 : filled.rows.items[filled.rows.count - 1].seq;
        if (seq >= 0 && seq >= next_with_layers)
            next_with_layers = fetch_layer_rows(reader, &filled, seq);
    }
    sqlite3_reset(rows);
    file->filling = NULL;
    *batch = filled;
}

static void *fetch_next_batches(void *argument)
{
    trace_file *file = argument;
    is_fetcher = true;
    for (size_t i = 0; i < file->fetched_for.count; i++) {
        struct process_reader *each = file->fetched_for.items[i];
        fill(each, &each->coming, each->ahead.rows.items[each->ahead.rows.count - 1].seq);
    }
    return NULL;
}

void file_take_back(trace_file *file)
{
    if (is_fetcher || !file->is_lent)
        return;
    pthread_join(file->fetcher, NULL);
    file->is_lent = false;
    file->fetched_for.count = 0;
}

static void start_fetcher(trace_file *file)
{
    file_hold(file);
    pthread_attr_t settings;
    pthread_attr_init(&settings);
    pthread_attr_setstacksize(&settings, STACK_BYTES);
    file->is_lent = pthread_create(&file->fetcher, &settings, fetch_next_batches, file) == 0;
    pthread_attr_destroy(&settings);
    while (!file->is_lent && file->fetched_for.count > 0)
        file->fetched_for.items[--file->fetched_for.count]->has_coming = false;
}

void read_ahead_go_on(const attempt *opened)
{
    if (opened->processes.count > MOST_PROCESSES_FOR_A_THREAD || !sqlite3_threadsafe())
        return;
    for (size_t i = 0; i < opened->processes.count; i++) {
        struct process_reader *each = opened->processes.items[i]->reader;
        if (!each->has_coming && each->ahead.rows.count > 0 && !each->ahead.is_last && !each->file->is_lent) {
            each->has_coming = true;
            *LIST_PUSH(each->file->fetched_for) = each;
        }
    }
    for (size_t i = 0; i < opened->processes.count; i++) {
        trace_file *file = opened->processes.items[i]->reader->file;
        if (!file->is_lent && file->fetched_for.count > 0)
            start_fetcher(file);
    }
}

static void take_next_batch(struct process_reader *reader, size_t processes)
{
    file_take_back(reader->file);
    if (reader->has_coming) {
        read_ahead used = reader->ahead;
        reader->ahead = reader->coming;
        reader->coming = used;
        reader->has_coming = false;
        return;
    }
    reader->batch_bytes = processes > MOST_PROCESSES_FOR_A_THREAD ? SMALL_BATCH_BYTES : ALL_BATCHES_BYTES / processes;
    file_hold(reader->file);
    fill(reader, &reader->ahead, reader->next.seq);
}

bool read_ahead_take(struct process_reader *reader, size_t processes, gs_record_row *into)
{
    read_ahead *batch = &reader->ahead;
    if (batch->rows_taken == batch->rows.count && !batch->is_last)
        take_next_batch(reader, processes);
    if (batch->rows_taken == batch->rows.count)
        return false;
    *into = batch->rows.items[batch->rows_taken++];
    into->operands.data = batch->operands.items + batch->operands_taken;
    batch->operands_taken += into->operands.size;
    return true;
}

const gs_layer_row *read_ahead_take_layer_row(struct process_reader *reader, int64_t seq)
{
    read_ahead *batch = &reader->ahead;
    bool is_there = batch->layer_rows_taken < batch->layer_rows.count &&
                    batch->layer_rows.items[batch->layer_rows_taken].seq == seq;
    return is_there ? &batch->layer_rows.items[batch->layer_rows_taken++] : NULL;
}

void read_ahead_drop(struct process_reader *reader)
{
    file_take_back(reader->file);
    empty(&reader->ahead);
    reader->has_coming = false;
}

void read_ahead_free(read_ahead *unused)
{
    free(unused->rows.items);
    free(unused->operands.items);
    free(unused->layer_rows.items);
}
