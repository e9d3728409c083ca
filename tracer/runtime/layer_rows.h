/* Chooses which per-layer rows go into the trace: incidents, the updates just before them, a sample of the rest, and
 * activations that are near the end of fp16's range. All of it is the replay side. */
#ifndef GS_LAYER_ROWS_H
#define GS_LAYER_ROWS_H

#include "tracer/runtime/backend.h"

/* Several rows of one tensor in an update are merged. */
void gs_layer_rows_add(int tensor, const gs_stats *stats);

/* An output that is a child's output handed on, and was not probed again. */
void gs_layer_rows_repeat(int tensor, gs_ticket producer, double peak, bool finite);

void gs_layer_rows_add_gradient(int tensor, const gs_stats *stats, double norm_post_unscale);

typedef struct {
    int64_t seq, step;
    bool sampled;  /* the live side took gs_layer_rows_due at its word */
    bool incident; /* inf or NaN had a consequence */
    bool routine;  /* and it was born in backward */
} gs_update_end;

void gs_layer_rows_end_update(const gs_update_end *end);

/* Whether the next update should be a sample, with its output gradients probed. */
bool gs_layer_rows_due(int64_t next_step);

/* Every Nth step, in place of the default sample. */
void gs_layer_rows_set_interval(int64_t steps);

void gs_layer_rows_forked(void);

#endif
