/* Where inf or NaN was born: layer, phase, count, first and last step, with a mark at each step. */
#include "analyzer/plot/panels.h"

#include "analyzer/plot/names.h"

#include <stdlib.h>

enum { MOST_SHOWN = 6, ROW_HEIGHT = 34 };

static const char title[] = "Origins of inf and NaN";

typedef struct {
    const layer_history *layer;
    int phase;
    size_t order;
} origin_row;

typedef LIST(origin_row) origin_rows;

static const bin *total_of(const origin_row *row)
{
    return &row->layer->births[row->phase].all;
}

/* An overflow in backward is mostly routine, so those come last. */
static int gravest_first(const void *a, const void *b)
{
    const origin_row *first = a, *second = b;
    if ((first->phase == PHASE_BACKWARD) != (second->phase == PHASE_BACKWARD))
        return first->phase == PHASE_BACKWARD ? 1 : -1;
    if (total_of(first)->count != total_of(second)->count)
        return total_of(first)->count > total_of(second)->count ? -1 : 1;
    if (total_of(first)->first_step != total_of(second)->first_step)
        return total_of(first)->first_step < total_of(second)->first_step ? -1 : 1;
    return first->order < second->order ? -1 : 1;
}

static origin_rows rows_of(const run_data *data)
{
    origin_rows rows = {0};
    for (size_t i = 0; i < data->layers.list.count; i++) {
        for (int when = 0; when < PHASE_UNKNOWN; when++) {
            origin_row row = {data->layers.list.items[i], when, rows.count};
            if (total_of(&row)->count > 0)
                *LIST_PUSH(rows) = row;
        }
    }
    if (rows.count > 1)
        qsort(rows.items, rows.count, sizeof *rows.items, gravest_first);
    return rows;
}

static void draw_words(page *on, const origin_row *row, int y, name_room room)
{
    const bin *total = total_of(row);
    const char *op = row->layer->ops[row->phase];
    text name = {0}, words = {0};
    bool is_telling = add_layer_label(&name, row->layer, &room);
    page_label(on, MARGIN, y + 9, NAME_WIDTH, plain_type, text_of(&name));
    text_add(&words, "%s%s%s", phase_name(row->phase), op ? ", " : "", op ? op : "");
    page_label(on, MARGIN, y + 24, NAME_WIDTH, small_type, text_of(&words));
    words.count = 0;
    if (total->count == 1)
        text_add(&words, "once, at step %lld", (long long)total->first_step);
    else if (total->first_step == total->last_step)
        text_add(&words, "%s, at step %lld", spell_count(total->count, "time").s, (long long)total->first_step);
    else
        text_add(&words, "%s, from step %lld to %lld", spell_count(total->count, "time").s,
                 (long long)total->first_step, (long long)total->last_step);
    if (!is_telling) {
        text_add(&words, ", in ");
        room.width = PLOT_RIGHT - PLOT_LEFT - width_of(plain_type, text_of(&words));
        add_layer_label(&words, row->layer, &room);
    }
    hover_over_margin(on, y, ROW_HEIGHT, row->layer->name);
    page_label(on, PLOT_LEFT, y + 9, PLOT_RIGHT - PLOT_LEFT, plain_type, text_of(&words));
    page_box(on, PLOT_LEFT, y + 23, PLOT_RIGHT - PLOT_LEFT, 2, "card", NULL);
    text_free(&name);
    text_free(&words);
}

static void draw_rows(page *on, const run_data *data, const origin_row *rows, size_t count)
{
    const layer_history *shown[MOST_SHOWN];
    for (size_t i = 0; i < count; i++)
        shown[i] = rows[i].layer;
    for (size_t i = 0; i < count; i++) {
        word name, level;
        snprintf(name.s, sizeof name.s, "origin_%zu", i);
        snprintf(level.s, sizeof level.s, "%zu.7", i);
        draw_words(on, &rows[i], on->y + (int)i * ROW_HEIGHT, (name_room){data, NAME_WIDTH, shown, count});
        draw_marks(on, name.s, &rows[i].layer->births[rows[i].phase], level.s, phase_mark(rows[i].phase).s);
    }
    page_command(on, "set yrange [%zu:0]", count);
    panel_frame(on, (int)count * ROW_HEIGHT, false);
}

void draw_origins(page *on, const run_data *data)
{
    origin_rows rows = rows_of(data);
    if (rows.count == 0) {
        panel_without_data(on, title,
                           data->skips[PHASE_UNKNOWN].all.count ? "The origins of the skips were not recorded."
                                                                : "None was recorded.");
        return;
    }
    text remark = {0};
    int64_t unlisted = 0;
    for (size_t i = MOST_SHOWN; i < rows.count; i++)
        unlisted += total_of(&rows.items[i])->count;
    text_add(&remark, "Where each overflow was born. One in backward is routine if a lower scale cures it.");
    if (unlisted > 0)
        text_add(&remark, " Not shown: %s in %s.", spell_count(unlisted, "overflow").s,
                 spell_count((int64_t)(rows.count - MOST_SHOWN), "other place").s);
    panel_begin(on, title, text_of(&remark));
    draw_rows(on, data, rows.items, rows.count < MOST_SHOWN ? rows.count : MOST_SHOWN);
    panel_end(on);
    text_free(&remark);
    free(rows.items);
}
