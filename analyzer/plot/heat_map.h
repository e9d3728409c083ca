/* A panel with a row for each layer, shaded over the steps by a value, and red where that was inf or NaN. */
#ifndef ANALYZER_HEAT_MAP_H
#define ANALYZER_HEAT_MAP_H

#include "analyzer/plot/page.h"

typedef struct {
    const layer_history *layer; /* NULL for a row that holds several */
    const tensor_history *history;
    const char *kind;    /* a short word beside the name */
    int64_t layer_count; /* that it holds */
} heat_row;

typedef struct {
    const char *title, *remark;
    const char *prefix;             /* of the names of its data in the script */
    const char *value, *extreme;    /* what a cell holds, and the word for the highest: "peak" and "worst" */
    double bounds[HEAT_SHADES - 1]; /* the highest value of each shade but the last */
    word key[HEAT_SHADES];          /* under the end of each shade */
    LIST(heat_row) rows;
} heat_map;

/* Adds a layer to a row that holds several. */
void heat_merge(tensor_history *into, const tensor_history *one);

void draw_heat_map(page *on, const run_data *data, const heat_map *map);

#endif
