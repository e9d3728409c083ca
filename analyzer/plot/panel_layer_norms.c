/* A heat map of each layer's unscaled gradient norm, in any precision. Of many layers, those with the largest and the
 * smallest norms are named: there gradients explode or vanish. */
#include "analyzer/plot/panels.h"

#include "analyzer/plot/heat_map.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LARGEST_ROWS = 8, SMALLEST_ROWS = 3 };

/* One norm near 0 would otherwise leave all the others in a single shade. */
enum { MOST_DECADES_A_SHADE = 2 };

/* A layer that was never finite counts as the largest. */
static double peak_of(const heat_row *row)
{
    return row->history->peaks.all.count > 0 ? row->history->peaks.all.high : INFINITY;
}

static int largest_first(const void *a, const void *b)
{
    const heat_row *first = a, *second = b;
    if (peak_of(first) != peak_of(second))
        return peak_of(first) > peak_of(second) ? -1 : 1;
    int by_name = strverscmp(first->layer->name, second->layer->name);
    return by_name ? by_name : strcmp(first->layer->model, second->layer->model);
}

/* Puts one row, with `rest` as its history, in the place of those between the largest and the smallest. */
static void join_the_middle(heat_map *map, tensor_history *rest)
{
    heat_row *rows = map->rows.items;
    size_t end = map->rows.count - SMALLEST_ROWS;
    for (size_t i = LARGEST_ROWS; i < end; i++)
        heat_merge(rest, rows[i].history);
    rows[LARGEST_ROWS] = (heat_row){NULL, rest, "", (int64_t)(end - LARGEST_ROWS)};
    memmove(rows + LARGEST_ROWS + 1, rows + end, SMALLEST_ROWS * sizeof *rows);
    map->rows.count = LARGEST_ROWS + 1 + SMALLEST_ROWS;
}

/* Shades are half a decade wide, at 1 and 3, or whole decades if the norms span more. */
static void choose_shades(heat_map *map, extent norms)
{
    double high = norms.least_positive > 0 ? log10(norms.high) : 0;
    double span = norms.least_positive > 0 ? high - log10(norms.least_positive) : 0;
    double width = span <= HEAT_SHADES / 2.0 ? 0.5 : fmin(ceil(span / HEAT_SHADES), MOST_DECADES_A_SHADE);
    double top = width < 1 ? ceil(2 * high) / 2 : ceil(high);
    for (size_t shade = 0; shade < COUNT_OF(map->bounds); shade++) {
        double exponent = top - width * (double)(HEAT_SHADES - 1 - shade);
        map->bounds[shade] = pow(10, floor(exponent)) * (exponent > floor(exponent) ? 3 : 1);
        snprintf(map->key[shade].s, sizeof map->key[shade].s, "%g", map->bounds[shade]);
    }
}

void draw_layer_norms(page *on, const run_data *data)
{
    heat_map map = {.title = "Gradient norm by layer",
                    .remark = "The L2 norm after unscale. Largest layers first.",
                    .prefix = "norm_",
                    .value = "norm",
                    .extreme = "largest"};
    extent norms = {0};
    for (size_t i = 0; i < data->layers.list.count; i++) {
        const layer_history *each = data->layers.list.items[i];
        extent_add(&norms, &each->norms.peaks);
        if (each->norms.peaks.all.count + each->norms.overflows.all.count > 0)
            *LIST_PUSH(map.rows) = (heat_row){each, &each->norms, "", 1};
    }
    if (map.rows.count == 0) {
        panel_without_data(on, map.title, "No layer's norm was recorded for these steps.");
        return;
    }
    tensor_history rest = {0};
    qsort(map.rows.items, map.rows.count, sizeof *map.rows.items, largest_first);
    if (map.rows.count > LARGEST_ROWS + 1 + SMALLEST_ROWS)
        join_the_middle(&map, &rest);
    choose_shades(&map, norms);
    draw_heat_map(on, data, &map);
    tensor_history_free(&rest);
    free(map.rows.items);
}
