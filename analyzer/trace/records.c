/* Decodes one process's records, with their calls and layer rows. */
#include "analyzer/trace/internal.h"

#include <string.h>

static void read_layer_rows(process *owner, record *into)
{
    struct process_reader *reader = owner->reader;
    reader->rows.count = 0;
    int last_id = 0;
    for (const gs_layer_row *row; (row = read_ahead_take_layer_row(reader, into->seq));) {
        const tensor *of = row->tensor_id > last_id ? process_tensor(owner, row->tensor_id) : NULL;
        if (of) {
            last_id = row->tensor_id;
            *LIST_PUSH(reader->rows) = (layer_row){.row = *row, .tensor = of};
        }
    }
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
    prefetch(&reader->logged_steps, sizeof reader->logged_steps[0]);
    if (owner->steps.count > 0)
        prefetch(&owner->steps.items[owner->steps.count - 1], sizeof *owner->steps.items);
}

void process_read_record(process *owner, size_t processes)
{
    struct process_reader *reader = owner->reader;
    record *next = &reader->next;
    int64_t last_seq = next->seq;
    if (!read_ahead_take(reader, processes, &next->row))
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
