/* `gstrace run --precision`: shows every op to the three searches in this folder. They wait for the device. */
#ifndef GS_PRECISION_H
#define GS_PRECISION_H

#include "tracer/pytorch/native/bridge.h"

/* Turns the searches on or off, as the plan says. */
void precision_follow_plan(void);

/* Before an optimizer's step is recorded. */
void precision_see_step(void);

/* At the end of a run. */
void precision_finish(void);

#endif
