#include "analyzer/plot/heat_map.h"

#include "analyzer/plot/hover.h"
#include "analyzer/plot/names.h"

#include <math.h>
#include <stdlib.h>

enum { KEY_RISE = 28, ROW_HEIGHT = 17, KIND_WIDTH = 44, SWATCH_WIDTH = 46, SWATCH_HEIGHT = 9 };

/* If a name cannot be cut to the margin, each row gets a line for its name above its cells. */
enum { MARGIN_NAME_WIDTH = PLOT_LEFT - MARGIN - KIND_WIDTH - 10, NAME_LINE_HEIGHT = 16, CELL_HEIGHT = 14 };

static const type_style key_type = {.size = SMALL_TYPE - 1, .colour = "muted", .to_the_left = true};

void heat_merge(tensor_history *into, const tensor_history *one)
{
    bins_merge(&into->peaks, &one->peaks);
    bins_merge(&into->overflows, &one->overflows);
}

static int shade_of(const heat_map *map, double value)
{
    int shade = 0;
    while (shade < HEAT_SHADES - 1 && value > map->bounds[shade])
        shade++;
    return shade;
}

static word shade_name(const char *prefix, int shade)
{
    word name;
    snprintf(name.s, sizeof name.s, "%sheat%d", prefix, shade);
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
static void write_peaks(text *to, const heat_map *map, size_t row, int shade, int64_t last_step)
{
    const bins *peaks = &map->rows.items[row].history->peaks;
    const bin *items = peaks->list.items;
    for (size_t i = 0; i < peaks->list.count; i++) {
        int64_t start = items[i].first_step;
        double peak = items[i].high;
        if (shade_of(map, peak) != shade)
            continue;
        while (i + 1 < peaks->list.count && shade_of(map, items[i + 1].high) == shade)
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

static bool was_skipped(const bins *skips, const bin *steps)
{
    for (size_t i = 0; i < skips->list.count && skips->list.items[i].first_step <= steps->last_step; i++) {
        if (skips->list.items[i].last_step >= steps->first_step)
            return true;
    }
    return false;
}

/* Of a long streak of skips only some steps have layer rows, so an overflow is drawn to the end of its streak, unless
 * the tensor is seen to be finite sooner. One that was applied, as without a scaler, holds until the next finite
 * sample. */
static void write_overflows(page *on, size_t row, const tensor_history *history, const bins *skips)
{
    size_t cursor = 0;
    int64_t drawn_to = -1;
    for (size_t i = 0; i < history->overflows.list.count; i++) {
        const bin *each = &history->overflows.list.items[i];
        if (each->last_step <= drawn_to)
            continue;
        int64_t finite_again = next_recorded(&history->peaks, &cursor, each->last_step + 1, INT64_MAX);
        drawn_to = was_skipped(skips, each) ? end_of_streak(skips, each->last_step) : on->steps.last;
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

/* The higher shades are drawn later, and so on top. */
static void draw_peaks(page *on, const heat_map *map)
{
    for (int shade = 0; shade < HEAT_SHADES; shade++) {
        text cells = {0};
        for (size_t i = 0; i < map->rows.count; i++)
            write_peaks(&cells, map, i, shade, on->steps.last);
        if (cells.count == 0)
            continue;
        data_begin(on, shade_name(map->prefix, shade).s, "first_step last_step row highest");
        text_add(&on->data, "%s", text_of(&cells));
        data_end(on);
        plot_cells(on, shade_name(map->prefix, shade).s, shade_name("", shade).s);
        text_free(&cells);
    }
}

static void draw_overflows(page *on, const run_data *data, const heat_map *map)
{
    bins skips = {0};
    for (int when = 0; when < PHASES; when++)
        bins_merge(&skips, &data->skips[when]);
    bool any = false;
    word name;
    snprintf(name.s, sizeof name.s, "%soverflows", map->prefix);
    data_begin(on, name.s, "first_step last_step row");
    for (size_t i = 0; i < map->rows.count; i++) {
        write_overflows(on, i, map->rows.items[i].history, &skips);
        any |= map->rows.items[i].history->overflows.all.count > 0;
    }
    data_end(on);
    if (any)
        plot_cells(on, name.s, "red");
    bins_free(&skips);
}

static void draw_key(page *on, const heat_map *map, int y)
{
    int x = PLOT_RIGHT - (HEAT_SHADES + 2) * SWATCH_WIDTH;
    for (int shade = 0; shade < HEAT_SHADES; shade++, x += SWATCH_WIDTH) {
        page_box(on, x, y, SWATCH_WIDTH, SWATCH_HEIGHT, shade_name("", shade).s, NULL);
        page_label(on, x + SWATCH_WIDTH + 6, y + SWATCH_HEIGHT + 8, 2 * SWATCH_WIDTH, key_type, map->key[shade].s);
    }
    page_box(on, x + SWATCH_WIDTH / 2, y, 3 * SWATCH_WIDTH / 2, SWATCH_HEIGHT, "red", NULL);
    page_label(on, PLOT_RIGHT - 6, y + SWATCH_HEIGHT + 8, 2 * SWATCH_WIDTH, key_type, "inf or NaN");
    page_label(on, PAGE_RIGHT, y + SWATCH_HEIGHT + 8, SWATCH_WIDTH, key_type, "peak");
}

static bool names_fit(const name_room *room)
{
    text name = {0};
    bool fit = true;
    for (size_t i = 0; i < room->shown_count; i++)
        fit &= !room->shown[i] || add_layer_label(&name, room->shown[i], room);
    text_free(&name);
    return fit;
}

/* The column has room for six digits. */
static word spell_peak(double peak)
{
    word spelt = spell_number(peak);
    if (peak >= 999999.5)
        snprintf(spelt.s, sizeof spelt.s, "%.2g", peak);
    return spelt;
}

static void draw_name(page *on, const heat_map *map, const heat_row *row, int y, int rise, const name_room *room)
{
    text name = {0};
    if (row->layer)
        add_layer_label(&name, row->layer, room);
    else
        text_add(&name, "%s of %s", map->extreme, spell_count(row->layer_count, "other layer").s);
    type_style beside = small_type;
    beside.to_the_left = true;
    page_label(on, rise ? PLOT_LEFT : MARGIN, y - rise, (int)room->width, row->layer ? plain_type : muted_type,
               text_of(&name));
    page_label(on, PLOT_LEFT - 8, y, KIND_WIDTH, beside, row->kind);
    if (row->history->peaks.all.count > 0)
        page_label(on, PAGE_RIGHT, y, PAGE_RIGHT - PLOT_RIGHT, beside, spell_peak(row->history->peaks.all.high).s);
    text_free(&name);
}

static void add_hover(page *on, const heat_map *map, const heat_row *row, int top)
{
    hover_list series = {0};
    hover_list_add(&series, &row->history->peaks, HOVER_NUMBER, "%s", map->value);
    hover_list_add(&series, &row->history->overflows, HOVER_EVENT, "inf or NaN");
    hover_over_row(on, top, ROW_HEIGHT, &series);
    hover_over_margin(on, top, ROW_HEIGHT, row->layer ? row->layer->name : "");
}

void draw_heat_map(page *on, const run_data *data, const heat_map *map)
{
    size_t count = map->rows.count;
    const layer_history **shown = allocate(count, sizeof *shown);
    for (size_t i = 0; i < count; i++)
        shown[i] = map->rows.items[i].layer;
    name_room room = {data, *map->rows.items[0].kind ? MARGIN_NAME_WIDTH : NAME_WIDTH, shown, count};
    int rise = names_fit(&room) ? 0 : NAME_LINE_HEIGHT, pitch = ROW_HEIGHT + rise;
    room.width = rise ? PLOT_RIGHT - PLOT_LEFT : room.width;

    panel_begin(on, map->title, map->remark);
    draw_key(on, map, on->y - KEY_RISE);
    for (size_t i = 0; i < count; i++) {
        int top = on->y + (int)i * pitch + rise;
        draw_name(on, map, &map->rows.items[i], top + ROW_HEIGHT / 2, rise, &room);
        add_hover(on, map, &map->rows.items[i], top);
    }
    panel_frame(on, (int)count * pitch, true);
    double top = -(rise + ROW_HEIGHT / 2.0) / pitch;
    page_command(on, "set yrange [%.3f:%.3f]; half = %.3f", top + (double)count, top, CELL_HEIGHT / 2.0 / pitch);
    draw_peaks(on, map);
    draw_overflows(on, data, map);
    panel_end(on);
    free(shown);
}
