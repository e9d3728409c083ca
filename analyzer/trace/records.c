/* Decodes one process's records, with their calls and layer rows.
 *
 * No query stays open between records. SQLite walks all open cursors whenever it opens or closes one, so a cursor for
 * each rank would make the time grow with the square of the ranks. Each process reads a few records ahead instead. */
#include "analyzer/trace/internal.h"
#include "analyzer/trace/rows.h"

#include <string.h>

/* Enough to pay for the search in the table, and about 20 kB for each rank. */
enum { MOST_ROWS_AHEAD = 64, MOST_OPERAND_BYTES_AHEAD = 16 << 10 };

static void take_record(sqlite3_context *call, int count, sqlite3_value **values)
{
    (void)count;
    read_ahead *ahead = ((trace_file *)sqlite3_user_data(call))->filling;
    gs_record_row *row = LIST_PUSH(ahead->rows);
    rows_decode_record(values, row);
    LIST_RESERVE(ahead->operands, ahead->operands.count + row->operands.size + 1);
    if (row->operands.size > 0)
        memcpy(ahead->operands.items + ahead->operands.count, row->operands.data, row->operands.size);
    ahead->operands.count += row->operands.size;
}

bool records_prepare(trace_file *file)
{
    return sqlite3_create_function(file->db, "take_record", gs_tables[GS_RECORDS].column_count,
                                   SQLITE_UTF8 | SQLITE_DIRECTONLY, file, take_record, NULL, NULL) == SQLITE_OK;
}

void process_drop_read_ahead(process *owner)
{
    read_ahead *ahead = &owner->reader->ahead;
    ahead->rows.count = ahead->rows_taken = ahead->operands.count = ahead->operands_taken = 0;
    ahead->is_last = false;
}

static void fill_read_ahead(process *owner)
{
    struct process_reader *reader = owner->reader;
    read_ahead *ahead = reader->file->filling = &reader->ahead;
    process_drop_read_ahead(owner);
    file_hold(reader->file);
    sqlite3_stmt *rows = file_query(reader->file, GS_RECORDS, reader->id, reader->next.seq + 1);
    while (!ahead->is_last && ahead->rows.count < MOST_ROWS_AHEAD && ahead->operands.count < MOST_OPERAND_BYTES_AHEAD)
        ahead->is_last = !file_step(reader->file, rows);
    sqlite3_reset(rows);
    if (reader->next_layer_seq == INT64_MAX) /* the trace may have grown */
        reader->next_layer_seq = 0;
}

static bool take_row(process *owner, gs_record_row *into)
{
    read_ahead *ahead = &owner->reader->ahead;
    if (ahead->rows_taken == ahead->rows.count && !ahead->is_last)
        fill_read_ahead(owner);
    if (ahead->rows_taken == ahead->rows.count)
        return false;
    *into = ahead->rows.items[ahead->rows_taken++];
    into->operands.data = ahead->operands.items + ahead->operands_taken;
    ahead->operands_taken += into->operands.size;
    return true;
}

static void read_layer_rows(process *owner, record *into)
{
    struct process_reader *reader = owner->reader;
    reader->rows.count = into->layer_row_count = 0;
    if (into->seq < reader->next_layer_seq)
        return;
    reader->next_layer_seq = INT64_MAX;
    sqlite3_stmt *rows = file_query(reader->file, GS_LAYER_ROWS, reader->id, into->seq);
    for (int last_id = 0; file_step(reader->file, rows);) {
        layer_row next;
        rows_read(GS_LAYER_ROWS, rows, &next.row);
        if (next.seq != into->seq) { /* a damaged one is unknown, and so lower */
            reader->next_layer_seq = next.seq;
            break;
        }
        next.tensor = next.tensor_id > last_id ? process_tensor(owner, next.tensor_id) : NULL;
        if (next.tensor) {
            last_id = next.tensor_id;
            *LIST_PUSH(reader->rows) = next;
        }
    }
    sqlite3_reset(rows);
    into->layer_rows = reader->rows.items;
    into->layer_row_count = reader->rows.count;
}

static void read_calls(process *owner, record *into)
{
    struct process_reader *reader = owner->reader;
    into->call_count = into->trailing_calls = into->term_count = 0;
    if (into->pattern_id == 0)
        return;
    const pattern *stored = process_pattern(owner, into->pattern_id);
    const unsigned char *operands = into->operands.data;
    if (!stored || into->operands.size != stored->operand_count * sizeof(float)) {
        file_damaged(reader->file, "a step's calls do not add up");
        return;
    }
    into->calls = LIST_RESERVE(reader->calls, stored->calls.count + 1);
    for (size_t i = 0; i < stored->calls.count; i++) {
        const pattern_call *each = &stored->calls.items[i];
        into->calls[i] = each->call;
        for (size_t j = 0; j < each->operand_count; j++) {
            float operand;
            memcpy(&operand, operands + (each->first_operand + j) * sizeof operand, sizeof operand);
            into->calls[i].operands[j] = operand;
        }
    }
    into->call_count = stored->calls.count - stored->terms;
    into->trailing_calls = stored->trailing < into->call_count ? stored->trailing : into->call_count;
    into->terms = into->calls + into->call_count;
    into->term_count = stored->terms;
}

void process_prefetch(const process *owner)
{
    const struct process_reader *reader = owner->reader;
    const pattern *likely = &reader->patterns[reader->next.pattern_id % CACHED_PATTERNS];
    if (reader->ahead.rows_taken < reader->ahead.rows.count) {
        prefetch(&reader->ahead.rows.items[reader->ahead.rows_taken], sizeof(gs_record_row));
        prefetch(reader->ahead.operands.items + reader->ahead.operands_taken, reader->next.operands.size);
    }
    prefetch(likely->calls.items, likely->calls.count * sizeof *likely->calls.items);
    prefetch(reader->calls.items, likely->calls.count * sizeof *reader->calls.items);
    prefetch(&reader->next, sizeof reader->next);
}

void process_read_record(process *owner)
{
    struct process_reader *reader = owner->reader;
    record *next = &reader->next;
    int64_t last_seq = next->seq;
    if (!take_row(owner, &next->row))
        return;
    if (next->seq <= last_seq || next->step < 0) {
        file_damaged(reader->file, "its steps are out of order");
        return;
    }
    next->after_gap = next->seq > last_seq + 1;
    owner->missing_records += next->seq - last_seq - 1;
    next->certainty = certainty_of(&next->row, !owner->has_calls);
    next->origin = process_origin(owner, next->origin_id);
    /* A row's updates lie after its optimizer's record before, which also keeps their sum in range. */
    int64_t *logged = &reader->logged_steps[(unsigned)next->optimizer % COUNT_OF(reader->logged_steps)];
    if (next->span < 1 || next->span > next->step + 1 - *logged || next->skipped)
        next->span = 1;
    *logged = next->step < *logged ? *logged : next->step + 1;
    next->trainer_step = next->trainer_step < 0 ? next->step + 1 : next->trainer_step;
    numbering_add(&owner->steps, next->optimizer, next->step - next->span + 1, next->trainer_step - next->span + 1);
    read_calls(owner, next);
    read_layer_rows(owner, next);

    int64_t collective = next->collective < 0 ? reader->collective : next->collective;
    if (next->optimizer != GS_NONE)
        reader->ordinal = collective == reader->collective ? reader->ordinal + 1 : 0;
    reader->collective = collective;
    reader->has_record = true;
}
