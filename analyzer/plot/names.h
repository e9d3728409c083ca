/* Layers' names in the room that a panel has for them. A long name loses whole parts, beginning with those that say
 * least: "model.layers.10.self_attn.q_proj" becomes "…10…q_proj". */
#ifndef ANALYZER_NAMES_H
#define ANALYZER_NAMES_H

#include "analyzer/plot/page.h"

typedef struct {
    const run_data *data;
    double width;                      /* in pixels of plain type */
    const layer_history *const *shown; /* the panel's layers, which above all must stay apart; any may be NULL */
    size_t shown_count;
} name_room;

/* Both give false if the name is still too wide, or has lost a part that tells it from another layer of the run. */
bool add_short_name(text *to, const char *name, const name_room *room);

/* With its model's name in front if the run has several. */
bool add_layer_label(text *to, const layer_history *named, const name_room *room);

#endif
