/* A heat map of how near each layer's fp16 tensors come to 65,504. Outputs and gradients are ranked apart, since a
 * scaler keeps the gradients near the limit on purpose. In each group the worst layers are named, and a last row holds
 * the worst of all the others. */
#include "analyzer/plot/panels.h"

#include "analyzer/model/growth.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { NAMED_ROWS = 6, KEY_RISE = 28, ROW_HEIGHT = 17, KIND_WIDTH = 44, SWATCH_WIDTH = 46, SWATCH_HEIGHT = 9 };

/* If a name is too wide for the margin, each row gets a line for its name above its cells. */
enum { MARGIN_NAME_WIDTH = PLOT_LEFT - MARGIN - KIND_WIDTH - 10, NAME_LINE_HEIGHT = 16, CELL_HEIGHT = 14 };

/* The least headroom of each shade but the last. */
static const double headrooms[HEAT_SHADES - 1] = {16384, 4096, 1024, 256, 64, 16, 4};

static const type_style key_type = {.size = SMALL_TYPE - 1, .colour = "muted", .to_the_left = true};

static const char title[] = "Headroom to 65,504";

typedef struct {
    const layer_history *layer; /* NULL for all the others */
    direction direction;
    const tensor_history *history;
    int64_t births, layer_count;
} heat_row;

typedef LIST(heat_row) heat_rows;

/* A row that was never finite, and gave birth to nothing, only shows what spread to it. */
static bool deserves_a_name(const heat_row *row)
{
    return row->births > 0 || row->history->peaks.all.count > 0;
}

/* An inf or NaN spreads to many layers, so the worst are those where one was born, and then the highest peaks. */
static int worst_first(const void *a, const void *b)
{
    const heat_row *first = a, *second = b;
    double own = first->history->peaks.all.high, other = second->history->peaks.all.high;
    if (first->births != second->births)
        return first->births > second->births ? -1 : 1;
    if (deserves_a_name(first) != deserves_a_name(second))
        return deserves_a_name(first) ? -1 : 1;
    if (own != other)
        return own > other ? -1 : 1;
    int by_name = strverscmp(first->layer->name, second->layer->name),
        by_model = strcmp(first->layer->model, second->layer->model);
    return by_name ? by_name : by_model;
}

static heat_rows rows_of(const run_data *data, direction way)
{
    heat_rows rows = {0};
    for (size_t i = 0; i < data->layers.list.count; i++) {
        const layer_history *each = data->layers.list.items[i];
        const tensor_history *history = &each->tensors[way];
        int64_t births = each->births[way == FORWARD ? PHASE_FORWARD : PHASE_BACKWARD].all.count;
        if (each->computes_in_fp16 && history->peaks.all.count + history->overflows.all.count > 0)
            *LIST_PUSH(rows) = (heat_row){each, way, history, births, 1};
    }
    if (rows.count > 1)
        qsort(rows.items, rows.count, sizeof *rows.items, worst_first);
    return rows;
}

/* Adds the worst rows, and one with `rest` as its history for all the others. */
static void add_group(heat_rows *shown, const run_data *data, direction way, tensor_history *rest)
{
    heat_rows all = rows_of(data, way);
    size_t i = 0;
    for (; i < all.count && (i + 1 == all.count || (i < NAMED_ROWS && deserves_a_name(&all.items[i]))); i++)
        *LIST_PUSH(*shown) = all.items[i];
    if (i < all.count)
        *LIST_PUSH(*shown) = (heat_row){.direction = way, .history = rest, .layer_count = (int64_t)(all.count - i)};
    for (; i < all.count; i++) {
        bins_merge(&rest->peaks, &all.items[i].history->peaks);
        bins_merge(&rest->overflows, &all.items[i].history->overflows);
    }
    free(all.items);
}

static int shade_of(double peak)
{
    int shade = 0;
    while (shade < HEAT_SHADES - 1 && peak * headrooms[shade] > FP16_MAX)
        shade++;
    return shade;
}

static word shade_name(int shade)
{
    word name;
    snprintf(name.s, sizeof name.s, "heat%d", shade);
    return name;
}

/* The first step of a bin at or after `step`, or else `otherwise`. `cursor` starts at 0, and steps must rise. */
static int64_t next_recorded(const bins *in, size_t *cursor, int64_t step, int64_t otherwise)
{
    while (*cursor < in->list.count && in->list.items[*cursor].first_step < step)
        ++*cursor;
    return *cursor < in->list.count ? in->list.items[*cursor].first_step : otherwise;
}

/* Layers are sampled, so a peak is drawn until the next one. */
static void write_peaks(text *to, size_t row, const bins *peaks, int shade, int64_t last_step)
{
    const bin *items = peaks->list.items;
    for (size_t i = 0; i < peaks->list.count; i++) {
        int64_t start = items[i].first_step;
        double peak = items[i].high;
        if (shade_of(peak) != shade)
            continue;
        while (i + 1 < peaks->list.count && shade_of(items[i + 1].high) == shade)
            peak = fmax(peak, items[++i].high);
        int64_t end = i + 1 < peaks->list.count ? items[i + 1].first_step - 1 : last_step;
        text_add(to, "%lld %lld %zu %.7g\n", (long long)start, (long long)end, row, peak);
    }
}

/* The last step of the unbroken skips that follow `step`. */
static int64_t end_of_streak(const bins *skips, int64_t step)
{
    for (size_t i = 0; i < skips->list.count && skips->list.items[i].first_step <= step + 1; i++) {
        const bin *each = &skips->list.items[i];
        if (each->last_step > step && each->count > each->last_step - each->first_step)
            step = each->last_step;
    }
    return step;
}

/* Of a long streak of skips only some steps have layer rows, so an overflow is drawn to the end of its streak, unless
 * the tensor is seen to be finite sooner. */
static void write_overflows(page *on, size_t row, const tensor_history *history, const bins *skips)
{
    size_t cursor = 0;
    int64_t drawn_to = -1;
    for (size_t i = 0; i < history->overflows.list.count; i++) {
        const bin *each = &history->overflows.list.items[i];
        if (each->last_step <= drawn_to)
            continue;
        int64_t finite_again = next_recorded(&history->peaks, &cursor, each->last_step + 1, INT64_MAX);
        drawn_to = end_of_streak(skips, each->last_step);
        drawn_to = drawn_to < finite_again ? drawn_to : finite_again - 1;
        text_add(&on->data, "%lld %lld %zu\n", (long long)each->first_step, (long long)drawn_to, row);
    }
}

/* The outline keeps a cell in sight that is narrower than a pixel. */
static void plot_cells(page *on, const char *name, const char *colour_name)
{
    panel_clause(
        on, "$%s using 1:3:($1 - 0.5):($2 + 0.5):($3 - half):($3 + half) with boxxyerror lc rgb %s fs solid border",
        name, colour_name);
}

/* The worse shades are drawn later, and so on top. */
static void draw_peaks(page *on, const heat_row *rows, size_t count)
{
    for (int shade = 0; shade < HEAT_SHADES; shade++) {
        text cells = {0};
        for (size_t i = 0; i < count; i++)
            write_peaks(&cells, i, &rows[i].history->peaks, shade, on->steps.last);
        if (cells.count == 0)
            continue;
        data_begin(on, shade_name(shade).s, "first_step last_step row peak");
        text_add(&on->data, "%s", text_of(&cells));
        data_end(on);
        plot_cells(on, shade_name(shade).s, shade_name(shade).s);
        text_free(&cells);
    }
}

static void draw_overflows(page *on, const run_data *data, const heat_row *rows, size_t count)
{
    bins skips = {0};
    for (int when = 0; when < PHASES; when++)
        bins_merge(&skips, &data->skips[when]);
    bool any = false;
    data_begin(on, "overflows", "first_step last_step row");
    for (size_t i = 0; i < count; i++) {
        write_overflows(on, i, rows[i].history, &skips);
        any |= rows[i].history->overflows.all.count > 0;
    }
    data_end(on);
    if (any)
        plot_cells(on, "overflows", "red");
    bins_free(&skips);
}

static void draw_key(page *on, int y)
{
    int x = PLOT_RIGHT - (HEAT_SHADES + 2) * SWATCH_WIDTH;
    for (int shade = 0; shade < HEAT_SHADES; shade++, x += SWATCH_WIDTH) {
        word bound;
        page_box(on, x, y, SWATCH_WIDTH, SWATCH_HEIGHT, shade_name(shade).s, NULL);
        snprintf(bound.s, sizeof bound.s, "%.0f\u00d7", shade < HEAT_SHADES - 1 ? headrooms[shade] : 1);
        page_label(on, x + SWATCH_WIDTH + 6, y + SWATCH_HEIGHT + 8, 2 * SWATCH_WIDTH, key_type, bound.s);
    }
    page_box(on, x + SWATCH_WIDTH / 2, y, 3 * SWATCH_WIDTH / 2, SWATCH_HEIGHT, "red", NULL);
    page_label(on, PLOT_RIGHT - 6, y + SWATCH_HEIGHT + 8, 2 * SWATCH_WIDTH, key_type, "inf or NaN");
    page_label(on, PAGE_RIGHT, y + SWATCH_HEIGHT + 8, SWATCH_WIDTH, key_type, "peak");
}

static text name_of(const run_data *data, const heat_row *row)
{
    text name = {0};
    if (row->layer)
        add_layer_label(&name, data, row->layer);
    else
        text_add(&name, "worst of %s", spell_count(row->layer_count, "other layer").s);
    return name;
}

static bool names_fit_the_margin(const run_data *data, const heat_row *rows, size_t count)
{
    bool fit = true;
    for (size_t i = 0; i < count; i++) {
        text name = name_of(data, &rows[i]);
        fit &= !rows[i].layer || width_of(plain_type, text_of(&name)) <= MARGIN_NAME_WIDTH;
        text_free(&name);
    }
    return fit;
}

static void draw_name(page *on, const run_data *data, const heat_row *row, int y, int rise)
{
    text name = name_of(data, row);
    type_style beside = small_type;
    beside.to_the_left = true;
    page_label(on, rise ? PLOT_LEFT : MARGIN, y - rise, rise ? PLOT_RIGHT - PLOT_LEFT : MARGIN_NAME_WIDTH,
               row->layer ? plain_type : muted_type, text_of(&name));
    page_label(on, PLOT_LEFT - 8, y, KIND_WIDTH, beside, row->direction == FORWARD ? "output" : "grads");
    if (row->history->peaks.all.count > 0)
        page_label(on, PAGE_RIGHT, y, PAGE_RIGHT - PLOT_RIGHT, beside, spell_number(row->history->peaks.all.high).s);
    text_free(&name);
}

static void draw_map(page *on, const run_data *data, const heat_row *rows, size_t count)
{
    int rise = names_fit_the_margin(data, rows, count) ? 0 : NAME_LINE_HEIGHT, pitch = ROW_HEIGHT + rise;
    panel_begin(on, title, "How many times each fp16 peak could grow. Worst layers first.");
    draw_key(on, on->y - KEY_RISE);
    for (size_t i = 0; i < count; i++)
        draw_name(on, data, &rows[i], on->y + (int)i * pitch + rise + ROW_HEIGHT / 2, rise);
    panel_frame(on, (int)count * pitch, true);
    double top = -(rise + ROW_HEIGHT / 2.0) / pitch;
    page_command(on, "set yrange [%.3f:%.3f]; half = %.3f", top + (double)count, top, CELL_HEIGHT / 2.0 / pitch);
    draw_peaks(on, rows, count);
    draw_overflows(on, data, rows, count);
    panel_end(on);
}

void draw_headroom(page *on, const run_data *data)
{
    heat_rows rows = {0};
    tensor_history rest[DIRECTIONS] = {0};
    for (direction way = 0; way < DIRECTIONS; way++)
        add_group(&rows, data, way, &rest[way]);
    if (rows.count > 0)
        draw_map(on, data, rows.items, rows.count);
    else
        panel_without_data(on, title,
                           data->has_layer_rows ? "No layer was seen to compute in fp16."
                                                : "No layers were recorded for these steps.");
    for (direction way = 0; way < DIRECTIONS; way++)
        tensor_history_free(&rest[way]);
    free(rows.items);
}
