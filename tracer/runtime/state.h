/* Weights, buffers and optimizer state: which of them hold inf or NaN, and since when. */
#ifndef GS_STATE_H
#define GS_STATE_H

#include "tracer/runtime/forward.h"

typedef enum {
    GS_SCAN_BASELINE, /* of a model that has not run yet; what is not finite now may be so on purpose */
    GS_SCAN_BEFORE_STEP,
    GS_SCAN_AFTER_STEP
} gs_scan;

/* Live side: a scan is any number of tensors and then its end. */
void gs_state_tensor(int tensor, gs_ticket ticket);
void gs_state_end_scan(gs_scan scan);

/* Replay side. */

/* Turns a forward birth that bad state explains into that state. Gives the peak of the layer's weights, or NaN. */
double gs_state_explain(gs_birth *birth);

bool gs_state_weights_are_lost(void);

#endif
