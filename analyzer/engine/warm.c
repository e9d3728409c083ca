#include "analyzer/engine/warm.h"

/* The middle of a large state is a ring or a table, of which one record touches little. */
enum { HEAD_BYTES = 9 * CACHE_LINE, TAIL_BYTES = 2 * CACHE_LINE, CALLS_OF_A_RECORD = 8 };

void warm_lines_add(warm_lines *to, state_scope scope, size_t offset, size_t size)
{
    for (size_t at = (offset + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE; at < offset + size; at += CACHE_LINE) {
        if (at < offset + HEAD_BYTES || at + TAIL_BYTES > offset + size)
            *LIST_PUSH(*to) = (warm_line){scope, at};
    }
}

static void warm_observer(const observer *of)
{
    prefetch(of, offsetof(observer, rule_states[1]));
    prefetch(&of->scalers, offsetof(scaler_set, scalers[1]));
    prefetch(&of->loop, offsetof(loop, optimizers[1]));
    prefetch(&of->order.count, sizeof of->order.count);
}

static void warm_what_it_points_to(const warm_lines *lines, const observer *of, const record *next)
{
    prefetch(next->calls, next->call_count * sizeof *next->calls);
    prefetch(next->layer_rows, next->layer_row_count * sizeof *next->layer_rows);
    prefetch(&of->loop.passes[of->loop.pass_count % LOOP_PASSES], sizeof(pass));
    prefetch(&of->loop.passes[(of->loop.pass_count + 1) % LOOP_PASSES], sizeof(pass));
    prefetch(&of->order.calls[of->order.count % REMEMBERED_CALLS], CALLS_OF_A_RECORD * sizeof(ordered_call));
    prefetch(of->tallies.items, sizeof(tally));
    for (const warm_line *each = lines->items; each < lines->items + lines->count; each++) {
        const unsigned char *states = of->rule_states[0][each->scope];
        if (states)
            __builtin_prefetch(states + each->offset);
    }
    for (size_t i = 0; i < next->layer_row_count; i++)
        __builtin_prefetch(next->layer_rows[i].tensor);
}

void warm_ahead(const warm_lines *lines, observer *const *observers, const round_of_records *round, size_t position)
{
    record *const *ahead = round->records + position;
    if (position + 3 < round->count)
        prefetch(ahead[3], sizeof(record));
    if (position + 2 < round->count)
        warm_observer(observers[ahead[2]->process->index]);
    if (position + 1 < round->count)
        warm_what_it_points_to(lines, observers[ahead[1]->process->index], ahead[1]);
}
