/* Weights, buffers and optimizer state: which of them hold inf or NaN, and since when. */
#ifndef GS_STATE_H
#define GS_STATE_H

#include "tracer/runtime/origin/birth.h"
#include "tracer/runtime/send/layer_rows.h"
#include "tracer/runtime/send/records.h"

typedef struct gs_state gs_state;

gs_state *gs_state_new(gs_layer_rows *rows, gs_records *records);

/* What a front end has reported. */
void gs_state_see_tensor(gs_state *self, int tensor, gs_ticket ticket);

/* Gives whether to look again soon: a buffer has gone bad, which the next batch may well overwrite. */
bool gs_state_see_end(gs_state *self, gs_scan scan);

/* Meanwhile, what is reported is passed over: the script may have changed its weights for one pass only. */
void gs_state_hold_back(gs_state *self, bool on);

/* Turns a forward birth that bad state explains into that state, and notes a -inf in its layer's weights. Gives the
 * peak of the layer's weights, or NaN if they were not scanned in this step or the one before. */
double gs_state_explain(gs_state *self, gs_birth *birth);

bool gs_state_weights_are_lost(gs_state *self);
bool gs_state_has_been_bad(const gs_state *self);

#endif
