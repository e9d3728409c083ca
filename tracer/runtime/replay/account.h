/* What is known of each optimizer's gradients. updates.c begins and ends the updates, and changes.c books what happens
 * to the gradients in between. */
#ifndef GS_ACCOUNT_H
#define GS_ACCOUNT_H

#include "tracer/runtime/origin/incident.h"
#include "tracer/runtime/replay/discards.h"
#include "tracer/runtime/replay/hand_scale.h"
#include "tracer/runtime/replay/snapshot.h"

/* A hand-written scaler may divide and clip in one multiplication. That looks like a deep clip, so it gives way to any
 * division that follows. */
typedef enum { NOT_DIVIDED, SHRUNK_BY_THE_SCALE, DIVIDED } division;

typedef struct {
    gs_snapshot held, arriving;
    gs_totals totals;      /* of `held` */
    gs_snapshot scaled;    /* as they were before the division: the update's layer rows */
    gs_ticket first_probe; /* of `arriving` */

    gs_record_row update;
    gs_hand_scale hand;
    gs_incident incident;
    gs_discards discards;
    double norm_from_backward;
    double recent_norm; /* the largest of late, unscaled */
    double given_norm;  /* of what a library has given the real optimizer in this update */
    bool was_given;
    uint64_t last_pass;
    int id;
    division division;
    bool consumed;
    bool was_dropped;    /* the last update ended as the script cleared its bad gradients, and no pass has come since */
    bool is_idle_step;   /* the step that is ending had nothing to apply after that, and so is no further update */
    bool used_elsewhere; /* another optimizer has stepped on the last pass */

    uint64_t weights_hash, hash_at_last_pass; /* 0 if not taken */
} account;

typedef struct gs_updates gs_updates;

struct gs_updates {
    gs_origins origins;
    gs_layer_rows *rows;
    account accounts[GS_MAX_OPTIMIZERS];
    uint64_t passes;
    gs_call open_clip;
    double added_norm; /* of the terms that the script is adding */
    bool uses_fp16;
    bool read_other_gradient; /* in this update, of a tensor that no optimizer has */
    bool read_an_overflow;    /* in this update */
};

static inline void record(gs_updates *self, gs_call call, const account *of)
{
    call.optimizer = of->id;
    call.flags |= (of->totals.nonfinite ? GS_NONFINITE : 0) | (of->totals.present == 0 ? GS_EMPTY : 0);
    gs_records_add(self->origins.records, &call);
}

/* Only a loss that is known to have met no scaler can be scaled by hand. */
static inline bool may_be_scaled_by_hand(const account *of)
{
    return of->update.scale == 1 && of->update.loss_factor != 1;
}

/* After each sign of what the loss's factor is. */
static inline void follow_hand_scale(gs_updates *self, account *of, gs_factor_role before)
{
    if (of->hand.role != before)
        gs_records_decide(self->origins.records, of->id, of->hand.role == GS_FACTOR_IS_SCALE);
    if (of->hand.role == GS_FACTOR_IS_SCALE && may_be_scaled_by_hand(of)) {
        of->update.scale = of->update.loss_factor;
        of->update.loss /= of->update.scale;
    }
}

#endif
