/* Decodes one process's records, with their calls and layer rows. */
#include "analyzer/trace/internal.h"

#include <limits.h>
#include <math.h>
#include <string.h>

/* Far beyond any real run, and small enough that sums and differences of them cannot overflow. */
static const int64_t LARGEST_COUNT = INT64_MAX >> 16;

enum {
    SEQ,
    STEP,
    OPTIMIZER,
    SCALER,
    SCALE,
    SKIPPED,
    MICROBATCHES,
    LOSS,
    NORM_PRE_UNSCALE,
    NORM_POST_UNSCALE,
    NORM_APPLIED,
    INF_COUNT,
    NAN_COUNT,
    GRAD_PEAK,
    LEARNING_RATE,
    CLIP_THRESHOLD,
    ORIGIN,
    SHARD,
    COLLECTIVE,
    ELAPSED_MS,
    NUMBERS
};

enum { PATTERN = 1, OPERANDS, SPAN, SCALE_AFTER, LOG_FLAGS };

/* A function gets a row's numbers all at once. Fetching them column by column took a fifth of a report's time. */
#define SELECT_RECORDS(more)                                                                                           \
    "SELECT take_numbers(seq, step, optimizer, scaler, scale, skipped, microbatches, loss, norm_pre_unscale, "         \
    "norm_post_unscale, norm_applied, inf_count, nan_count, grad_peak, learning_rate, clip_threshold, origin, shard, " \
    "collective, elapsed_ms), pattern, operands" more " FROM records WHERE process = ? AND seq >= ? ORDER BY seq"

static const char select_layer_rows[] = "SELECT seq, tensor, peak, inf_count, nan_count, norm_pre_unscale, "
                                        "norm_post_unscale FROM layer_rows WHERE process = ? AND seq >= ? ORDER BY seq";

static void advance(struct process_reader *reader, cursor *rows, const char *sql, int64_t first_seq)
{
    if (!rows->open) {
        if (!rows->statement)
            rows->statement = file_prepare(reader->file, sql);
        sqlite3_bind_int64(rows->statement, 1, reader->id);
        sqlite3_bind_int64(rows->statement, 2, first_seq);
        rows->open = rows->has_row = true;
    }
    rows->has_row = rows->has_row && file_step(reader->file, rows->statement);
}

static void read_layer_rows(process *owner, record *into)
{
    struct process_reader *reader = owner->reader;
    cursor *rows = &reader->layer_rows;
    reader->rows.count = 0;
    if (!rows->open)
        advance(reader, rows, select_layer_rows, into->seq);
    for (int64_t seq, last_id = 0; rows->has_row && (seq = sqlite3_column_int64(rows->statement, 0)) <= into->seq;
         advance(reader, rows, select_layer_rows, 0)) {
        sqlite3_stmt *row = rows->statement;
        int64_t id = column_count(row, 1, INT_MAX, 0);
        const tensor *named = seq == into->seq && id > last_id ? process_tensor(owner, (int)id) : NULL;
        if (!named)
            continue;
        last_id = id;
        *LIST_PUSH(reader->rows) = (layer_row){named,
                                               column_real(row, 2),
                                               column_real(row, 5),
                                               column_real(row, 6),
                                               column_count(row, 3, LARGEST_COUNT, -1),
                                               column_count(row, 4, LARGEST_COUNT, -1)};
    }
    into->layer_rows = reader->rows.items;
    into->layer_row_count = reader->rows.count;
}

static void read_calls(process *owner, record *into, sqlite3_stmt *row)
{
    int id = (int)column_count(row, PATTERN, INT_MAX, 0);
    into->call_count = into->trailing_calls = 0;
    if (id == 0)
        return;
    pattern *calls = process_pattern(owner, id);
    const unsigned char *operands = sqlite3_column_blob(row, OPERANDS);
    if (!calls || (size_t)sqlite3_column_bytes(row, OPERANDS) != calls->operand_count * sizeof(float)) {
        file_damaged(owner->reader->file, "a step's calls do not add up");
        return;
    }
    for (size_t i = 0; i < calls->calls.count; i++) {
        gs_call *call = &calls->calls.items[i];
        for (int j = 0; j < gs_call_layouts[call->kind].operands; j++, operands += sizeof(float)) {
            float operand;
            memcpy(&operand, operands, sizeof operand);
            call->operands[j] = operand;
        }
    }
    into->calls = calls->calls.items;
    into->call_count = calls->calls.count;
    into->trailing_calls = calls->trailing;
}

static void take_numbers(sqlite3_context *call, int count, sqlite3_value **numbers)
{
    (void)count;
    struct process_reader *reader = ((trace_file *)sqlite3_user_data(call))->stepping;
    record *into = &reader->next;
    reader->taken.seq = value_count(numbers[SEQ], LARGEST_COUNT, -1);
    reader->taken.origin = (int)value_count(numbers[ORIGIN], INT_MAX, 0);
    reader->taken.collective = value_count(numbers[COLLECTIVE], INT64_MAX, reader->collective);
    into->step = value_count(numbers[STEP], LARGEST_COUNT, -1);
    int64_t shard = value_count(numbers[SHARD], 2, 0);
    into->optimizer = (int)value_count(numbers[OPTIMIZER], INT_MAX, GS_NONE);
    into->scaler = (int)value_count(numbers[SCALER], INT_MAX, GS_NONE);
    into->scale = value_real(numbers[SCALE]);
    into->skipped = sqlite3_value_int(numbers[SKIPPED]);
    into->sharded = shard > 0;
    into->microbatches = (int)value_count(numbers[MICROBATCHES], INT_MAX, -1);
    into->loss = value_real(numbers[LOSS]);
    into->norm_pre_unscale = value_real(numbers[NORM_PRE_UNSCALE]);
    into->norm_post_unscale = value_real(numbers[NORM_POST_UNSCALE]);
    into->norm_applied = value_real(numbers[NORM_APPLIED]);
    into->inf_count = value_count(numbers[INF_COUNT], LARGEST_COUNT, -1);
    into->nan_count = value_count(numbers[NAN_COUNT], LARGEST_COUNT, -1);
    into->grad_peak = value_real(numbers[GRAD_PEAK]);
    into->learning_rate = value_real(numbers[LEARNING_RATE]);
    into->clip_threshold = value_real(numbers[CLIP_THRESHOLD]);
    into->elapsed_ms = value_count(numbers[ELAPSED_MS], LARGEST_COUNT, -1);
    reader->has_local_norms = shard == 1;
}

bool records_prepare(trace_file *file)
{
    return sqlite3_create_function(file->db, "take_numbers", NUMBERS, SQLITE_UTF8 | SQLITE_DIRECTONLY, file,
                                   take_numbers, NULL, NULL) == SQLITE_OK;
}

/* Its updates lie after the record before, which also keeps their sum in range. */
static void read_logged(record *into, sqlite3_stmt *row, int64_t new_steps)
{
    int64_t span = column_count(row, SPAN, new_steps > 0 ? new_steps : 0, 1);
    into->span = span > 0 && !into->skipped ? span : 1;
    into->scale_after = column_real(row, SCALE_AFTER);
    into->log_flags = (uint32_t)column_count(row, LOG_FLAGS, UINT32_MAX, 0);
}

void process_read_record(process *owner)
{
    struct process_reader *reader = owner->reader;
    record *next = &reader->next;
    reader->file->stepping = reader;
    advance(reader, &reader->records,
            owner->is_log ? SELECT_RECORDS(", span, scale_after, log_flags") : SELECT_RECORDS(""), next->seq + 1);
    if (!reader->records.has_row)
        return;
    sqlite3_stmt *row = reader->records.statement;
    int64_t seq = reader->taken.seq, collective = reader->taken.collective;
    if (seq <= next->seq || next->step < 0) {
        file_damaged(reader->file, "its steps are out of order");
        return;
    }
    next->after_gap = seq > next->seq + 1;
    owner->missing_records += seq - next->seq - 1;
    next->seq = seq;
    next->origin = process_origin(owner, reader->taken.origin);
    if (owner->is_log)
        read_logged(next, row, next->step + 1 - reader->logged_steps);
    reader->logged_steps = next->step < reader->logged_steps ? reader->logged_steps : next->step + 1;
    read_calls(owner, next, row);
    read_layer_rows(owner, next);

    if (next->optimizer != GS_NONE)
        reader->ordinal = collective == reader->collective ? reader->ordinal + 1 : 0;
    reader->collective = collective;
    reader->has_record = true;
}
