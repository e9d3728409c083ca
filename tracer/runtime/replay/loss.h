/* Sums up each term of a loss from its links, and works out which scale the scalers gave the whole.
 * What the other factors mean is for the analyzer to say. */
#ifndef GS_LOSS_H
#define GS_LOSS_H

#include "tracer/runtime/recorder.h"

typedef struct gs_losses gs_losses;

gs_losses *gs_losses_new(void);

/* What a front end has reported. */
void gs_losses_see_scaling(gs_losses *self, uint64_t serial, int scaler, gs_ticket scale, gs_ticket loss);
void gs_losses_see_begin(gs_losses *self);
void gs_losses_see_link(gs_losses *self, const gs_link *link);
void gs_losses_see_term(gs_losses *self, const gs_term *end);
void gs_losses_see_root(gs_losses *self, const gs_root *root);
void gs_losses_keep(gs_losses *self, gs_ticket declared_loss);

typedef struct {
    gs_call call;         /* with its scaler, scale and loss; GS_NONFINITE if that was bad before it was scaled */
    const gs_call *terms; /* as many as the call says */
    double factor;        /* that all its terms were multiplied by, or 1 */
    const gs_stats *bad_targets; /* NULL unless they hold inf or NaN */
    bool is_odd;                 /* it is no mean, and none of the losses that are known */
    bool may_be_surrogate;       /* made of cached gradients, so that it overflows when they do */
} gs_loss;

/* The loss that was reported last, once. What it points to lasts until the next is reported. */
gs_loss gs_losses_take(gs_losses *self, const gs_backward *pass);

#endif
