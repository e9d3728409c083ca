/* Chooses which per-layer rows go into the trace: incidents, the updates just before them, a sample of the rest, and
 * activations that are near the end of fp16's range. */
#ifndef GS_LAYER_ROWS_H
#define GS_LAYER_ROWS_H

#include "tracer/runtime/backend.h"

/* Three doublings short of fp16's end: early enough to see a rise before it passes half the range. */
enum { GS_HOT_PEAK = 8192 };

typedef struct gs_layer_rows gs_layer_rows;

/* An interval other than 0 keeps every Nth step, in place of the default sample. */
gs_layer_rows *gs_layer_rows_new(int64_t interval);

/* Several rows of one tensor in an update are merged. */
void gs_layer_rows_add(gs_layer_rows *self, int tensor, const gs_stats *stats);

/* An output that is a child's output handed on, and was not probed again. */
void gs_layer_rows_repeat(gs_layer_rows *self, int tensor, gs_ticket producer, double peak, bool finite);

void gs_layer_rows_add_gradient(gs_layer_rows *self, int tensor, const gs_stats *stats, double norm_post_unscale);

typedef struct {
    int64_t seq, step;
    bool sampled;  /* the live side took gs_layer_rows_due at its word */
    bool incident; /* inf or NaN had a consequence, or the gradients jumped */
    bool routine;  /* nothing was born before backward */
} gs_update_end;

void gs_layer_rows_end_update(gs_layer_rows *self, const gs_update_end *end);

/* Whether the next update should be a sample, with its output gradients probed. */
bool gs_layer_rows_due(gs_layer_rows *self, int64_t next_step, bool one_is_on_its_way);

#endif
