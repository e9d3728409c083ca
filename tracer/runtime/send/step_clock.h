/* Numbers updates as the trainer does: from 1, over the whole training.
 *
 * Optimizers that step in turn share a number, as a GAN's do. The next begins when one of them steps again. */
#ifndef GS_STEP_CLOCK_H
#define GS_STEP_CLOCK_H

#include "tracer/runtime/recorder.h"

/* Starts as {.number = 1}. */
typedef struct {
    int64_t number;
    uint32_t taken_by;  /* slots */
    uint32_t newcomers; /* slots that were opened since the last update, with no pass since */
    bool has_new_pass;  /* since the last update */
    bool is_shared;     /* several have taken one number */
    gs_count_source source;
} gs_step_clock;

typedef struct {
    int64_t next;
    gs_count_source source;
} gs_step_count;

void gs_step_clock_set(gs_step_clock *self, const gs_step_count *count);

/* An optimizer that is made in mid-run begins a step of its own, unless it steps on the passes that the last one used,
 * as when one is made for each parameter at its first gradient. */
void gs_step_clock_open(gs_step_clock *self, int slot);

/* In either direction. */
void gs_step_clock_see_pass(gs_step_clock *self);

/* Gives the number of this update. */
int64_t gs_step_clock_tick(gs_step_clock *self, int slot);

/* Of the next update, unless that is a further optimizer's. */
int64_t gs_step_clock_next(const gs_step_clock *self);

#endif
