#include "analyzer/plot/hover.h"

#include <stdlib.h>

/* A pointer cannot pick a cell under two pixels wide. Rows are many, so theirs are wider, to keep the page small. */
enum { FRAME_CELLS = (PLOT_RIGHT - PLOT_LEFT) / 2, ROW_CELLS = FRAME_CELLS / 4 };

void hover_list_add(hover_list *to, const bins *values, hover_kind kind, const char *format, ...)
{
    hover_series added = {.values = values, .kind = kind};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(added.name.s, sizeof added.name.s, format, arguments);
    va_end(arguments);
    if (values->all.count > 0)
        *LIST_PUSH(*to) = added;
}

static void add_value(text *to, const hover_series *series, const bin *values)
{
    word (*spell)(double) = series->kind == HOVER_SCALE ? spell_scale : spell_number;
    word low = spell(values->low), high = spell(values->high);
    text_add(to, "\n%s", series->name.s);
    if (series->kind == HOVER_EVENT && values->count > 1)
        text_add(to, ", %s", spell_count(values->count, "time").s);
    else if (series->kind != HOVER_EVENT && same_string(low.s, high.s))
        text_add(to, " %s", low.s);
    else if (series->kind != HOVER_EVENT)
        text_add(to, " %s to %s", low.s, high.s);
}

/* The first step that the cursors have not passed, or INT64_MAX. */
static int64_t next_step(const hover_list *series, const size_t *cursors)
{
    int64_t next = INT64_MAX;
    for (size_t i = 0; i < series->count; i++) {
        const bins *values = series->items[i].values;
        if (cursors[i] < values->list.count && values->list.items[cursors[i]].first_step < next)
            next = values->list.items[cursors[i]].first_step;
    }
    return next;
}

/* Moves the cursors past the bins that begin before `end`, and gives what those hold. */
static text take_cell(const hover_list *series, size_t *cursors, int64_t end)
{
    text lines = {0}, words = {0};
    bin all = {0};
    for (size_t i = 0; i < series->count; i++) {
        const bins *values = series->items[i].values;
        bin taken = {0};
        for (; cursors[i] < values->list.count && values->list.items[cursors[i]].first_step < end; cursors[i]++) {
            bin_join(&taken, &values->list.items[cursors[i]]);
            bin_join(&all, &values->list.items[cursors[i]]);
        }
        if (taken.count > 0)
            add_value(&lines, &series->items[i], &taken);
    }
    if (all.first_step == all.last_step)
        text_add(&words, "step %lld", (long long)all.first_step);
    else
        text_add(&words, "steps %lld to %lld", (long long)all.first_step, (long long)all.last_step);
    text_add(&words, "%s", lines.count ? text_of(&lines) : "\nno finite value");
    text_free(&lines);
    return words;
}

/* A cell reaches to the next, so that a sampled series can be read anywhere. It names the steps of its values. */
static void add_strip(page *on, int top, int height, int most_cells, hover_list *series)
{
    int shift = 0;
    while ((on->steps.last - on->steps.first) >> shift >= most_cells)
        shift++;
    hover_strip strip = {.top = top, .height = height};
    size_t *cursors = allocate(series->count + 1, sizeof *cursors);
    for (int64_t step = next_step(series, cursors); step != INT64_MAX;) {
        hover_cell cell = {page_x(on, step >> shift << shift), PLOT_RIGHT,
                           take_cell(series, cursors, ((step >> shift) + 1) << shift)};
        step = next_step(series, cursors);
        cell.right = page_x(on, step == INT64_MAX ? on->steps.last + 1 : step >> shift << shift);
        *LIST_PUSH(strip.cells) = cell;
    }
    if (strip.cells.count > 0)
        *LIST_PUSH(on->strips) = strip;
    free(cursors);
    free(series->items);
    *series = (hover_list){0};
}

void hover_over_frame(page *on, hover_list *series)
{
    add_strip(on, on->frame_top, on->frame_height, FRAME_CELLS, series);
}

void hover_over_row(page *on, int top, int height, hover_list *series)
{
    add_strip(on, top, height, ROW_CELLS, series);
}

void hover_over_margin(page *on, int top, int height, const char *words)
{
    if (!*words)
        return;
    hover_strip strip = {.top = top, .height = height};
    hover_cell cell = {.left = MARGIN, .right = PLOT_LEFT};
    text_add_safely(&cell.words, words);
    *LIST_PUSH(strip.cells) = cell;
    *LIST_PUSH(on->strips) = strip;
}
