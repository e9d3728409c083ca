/* Decodes one process's records, with their calls and layer rows. */
#include "analyzer/trace/internal.h"
#include "analyzer/trace/rows.h"

#include <string.h>

enum { OPERANDS = 1 }; /* the column after take_record's */

static void advance(struct process_reader *reader, cursor *rows, gs_table_id table, int64_t first_seq)
{
    if (!rows->open) {
        if (!rows->statement)
            rows->statement = file_prepare(reader->file, text_of(&reader->file->queries[table]));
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
        advance(reader, rows, GS_LAYER_ROWS, into->seq);
    for (int last_id = 0; rows->has_row && sqlite3_column_int64(rows->statement, 0) <= into->seq;
         advance(reader, rows, GS_LAYER_ROWS, 0)) {
        layer_row next;
        rows_read(GS_LAYER_ROWS, rows->statement, &next.row);
        next.tensor = next.seq == into->seq && next.tensor_id > last_id ? process_tensor(owner, next.tensor_id) : NULL;
        if (next.tensor) {
            last_id = next.tensor_id;
            *LIST_PUSH(reader->rows) = next;
        }
    }
    into->layer_rows = reader->rows.items;
    into->layer_row_count = reader->rows.count;
}

static void read_calls(process *owner, record *into, sqlite3_stmt *row)
{
    struct process_reader *reader = owner->reader;
    into->call_count = into->trailing_calls = into->term_count = 0;
    if (into->pattern_id == 0)
        return;
    const pattern *stored = process_pattern(owner, into->pattern_id);
    const unsigned char *operands = sqlite3_column_blob(row, OPERANDS);
    if (!stored || (size_t)sqlite3_column_bytes(row, OPERANDS) != stored->operand_count * sizeof(float)) {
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

static void take_record(sqlite3_context *call, int count, sqlite3_value **values)
{
    (void)count;
    rows_decode(GS_RECORDS, values, &((trace_file *)sqlite3_user_data(call))->stepping->next.row);
}

bool records_prepare(trace_file *file)
{
    return sqlite3_create_function(file->db, "take_record", gs_tables[GS_RECORDS].column_count,
                                   SQLITE_UTF8 | SQLITE_DIRECTONLY, file, take_record, NULL, NULL) == SQLITE_OK;
}

void process_read_record(process *owner)
{
    struct process_reader *reader = owner->reader;
    record *next = &reader->next;
    int64_t last_seq = next->seq;
    reader->file->stepping = reader;
    advance(reader, &reader->records, GS_RECORDS, last_seq + 1);
    if (!reader->records.has_row)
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
    read_calls(owner, next, reader->records.statement);
    read_layer_rows(owner, next);

    int64_t collective = next->collective < 0 ? reader->collective : next->collective;
    if (next->optimizer != GS_NONE)
        reader->ordinal = collective == reader->collective ? reader->ordinal + 1 : 0;
    reader->collective = collective;
    reader->has_record = true;
}
