#include "tracer/runtime/send/bad_rows.h"

#include "schemas/common/array.h"
#include "tracer/runtime/results.h"

#include <stdio.h>
#include <string.h>

enum { KEPT_ROW_LISTS = 48 }; /* of masks, and again of other values */

typedef struct {
    gs_ticket ticket;
    int64_t count, rows[GS_MOST_BAD_ROWS];
} row_list;

static GS_ARRAY(row_list) row_lists[2];
static gs_ticket with_harmless_nan;

static bool may_be_a_mask(const gs_stats *stats)
{
    return stats->nan_count == 0 && stats->inf_count == stats->negative_inf_count;
}

bool gs_bad_rows_have_room(gs_ticket ticket)
{
    const gs_stats *stats = gs_result(ticket);
    return stats && !gs_stats_finite(stats) && row_lists[may_be_a_mask(stats)].count < KEPT_ROW_LISTS;
}

void gs_bad_rows_keep(gs_ticket ticket, const int64_t rows[GS_MOST_BAD_ROWS], int64_t count)
{
    row_list *kept = count > 0 && gs_result(ticket) ? GS_PUSH(row_lists[may_be_a_mask(gs_result(ticket))]) : NULL;
    if (kept) {
        *kept = (row_list){.ticket = ticket, .count = count};
        memcpy(kept->rows, rows, sizeof kept->rows);
    }
}

void gs_bad_rows_pass_over_nan(gs_ticket ticket)
{
    with_harmless_nan = ticket;
}

bool gs_bad_rows_count_nan(gs_ticket ticket)
{
    return ticket != with_harmless_nan;
}

void gs_bad_rows_forget(void)
{
    row_lists[0].count = row_lists[1].count = 0;
}

static const char *spell_rows(const row_list *list)
{
    static char text[(GS_MOST_BAD_ROWS + 1) * sizeof " +9223372036854775807"];
    int length = 0;
    for (int64_t i = 0; i < list->count && i < GS_MOST_BAD_ROWS; i++)
        length +=
            snprintf(text + length, sizeof text - (size_t)length, "%s%lld", i ? " " : "", (long long)list->rows[i]);
    if (list->count > GS_MOST_BAD_ROWS)
        snprintf(text + length, sizeof text - (size_t)length, " +%lld", (long long)list->count - GS_MOST_BAD_ROWS);
    return text;
}

const char *gs_bad_rows_of(gs_ticket ticket)
{
    for (int kind = 0; kind < 2; kind++) {
        for (size_t i = 0; i < row_lists[kind].count; i++) {
            if (row_lists[kind].items[i].ticket == ticket)
                return spell_rows(&row_lists[kind].items[i]);
        }
    }
    return NULL;
}
