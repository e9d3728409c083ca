/* A heat map of how near each layer's fp16 tensors come to 65,504. Outputs and gradients are ranked apart, since a
 * scaler keeps the gradients near the limit on purpose. In each group the worst layers are named, and a last row holds
 * the worst of all the others. */
#include "analyzer/plot/panels.h"

#include "analyzer/model/growth.h"
#include "analyzer/plot/heat_map.h"

#include <stdlib.h>
#include <string.h>

enum { NAMED_ROWS = 6 };

/* The least headroom of each shade. */
static const double headrooms[HEAT_SHADES] = {16384, 4096, 1024, 256, 64, 16, 4, 1};

typedef struct {
    const layer_history *layer;
    const tensor_history *history;
    int64_t births;
} candidate;

typedef LIST(candidate) candidates;

/* A row that was never finite, and gave birth to nothing, only shows what spread to it. */
static bool deserves_a_name(const candidate *row)
{
    return row->births > 0 || row->history->peaks.all.count > 0;
}

/* An inf or NaN spreads to many layers, so the worst are those where one was born, and then the highest peaks. */
static int worst_first(const void *a, const void *b)
{
    const candidate *first = a, *second = b;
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

static candidates rows_of(const run_data *data, direction way)
{
    candidates rows = {0};
    for (size_t i = 0; i < data->layers.list.count; i++) {
        const layer_history *each = data->layers.list.items[i];
        const tensor_history *history = &each->tensors[way];
        int64_t births = each->births[way == FORWARD ? PHASE_FORWARD : PHASE_BACKWARD].all.count;
        if (each->computes_in_fp16 && history->peaks.all.count + history->overflows.all.count > 0)
            *LIST_PUSH(rows) = (candidate){each, history, births};
    }
    if (rows.count > 1)
        qsort(rows.items, rows.count, sizeof *rows.items, worst_first);
    return rows;
}

/* Adds the worst rows, and one with `rest` as its history for all the others. */
static void add_group(heat_map *map, const run_data *data, direction way, tensor_history *rest)
{
    const char *kind = way == FORWARD ? "output" : "grads";
    candidates all = rows_of(data, way);
    size_t i = 0;
    for (; i < all.count && (i + 1 == all.count || (i < NAMED_ROWS && deserves_a_name(&all.items[i]))); i++)
        *LIST_PUSH(map->rows) = (heat_row){all.items[i].layer, all.items[i].history, kind, 1};
    if (i < all.count)
        *LIST_PUSH(map->rows) = (heat_row){NULL, rest, kind, (int64_t)(all.count - i)};
    for (; i < all.count; i++)
        heat_merge(rest, all.items[i].history);
    free(all.items);
}

void draw_headroom(page *on, const run_data *data)
{
    heat_map map = {.title = "Headroom to 65,504",
                    .remark = "How many times each fp16 peak could grow. Worst layers first.",
                    .prefix = "",
                    .value = "peak",
                    .extreme = "worst"};
    for (int shade = 0; shade < HEAT_SHADES; shade++)
        snprintf(map.key[shade].s, sizeof map.key[shade].s, "%.0f\u00d7", headrooms[shade]);
    for (size_t shade = 0; shade < COUNT_OF(map.bounds); shade++)
        map.bounds[shade] = GS_FP16_MAX / headrooms[shade];
    tensor_history rest[DIRECTIONS] = {0};
    for (direction way = 0; way < DIRECTIONS; way++)
        add_group(&map, data, way, &rest[way]);
    if (map.rows.count > 0)
        draw_heat_map(on, data, &map);
    else
        panel_without_data(on, map.title,
                           data->has_layer_rows ? "No layer was seen to compute in fp16."
                                                : "No layers were recorded for these steps.");
    for (direction way = 0; way < DIRECTIONS; way++)
        tensor_history_free(&rest[way]);
    free(map.rows.items);
}
