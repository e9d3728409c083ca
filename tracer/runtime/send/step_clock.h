/* Numbers updates as the trainer does: from 1, over the whole training.
 *
 * Optimizers that step in turn share a number, as a GAN's do. The next begins when one of them steps again. */
#ifndef GS_STEP_CLOCK_H
#define GS_STEP_CLOCK_H

#include "tracer/runtime/recorder.h"

/* Starts as {.number = 1}. */
typedef struct {
    int64_t number;
    uint32_t taken_by; /* slots */
    bool is_shared;    /* several have taken one number */
    gs_count_source source;
} gs_step_clock;

typedef struct {
    int64_t next;
    gs_count_source source;
} gs_step_count;

void gs_step_clock_set(gs_step_clock *self, const gs_step_count *count);

/* An optimizer that is made in mid-run begins a step of its own. */
void gs_step_clock_open(gs_step_clock *self, int slot);

/* Gives the number of this update. */
int64_t gs_step_clock_tick(gs_step_clock *self, int slot);

/* Of the next update, unless that is a further optimizer's. */
int64_t gs_step_clock_next(const gs_step_clock *self);

#endif
