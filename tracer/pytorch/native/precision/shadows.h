/* Finds 16-bit state whose updates round away.
 *
 * A sample of each 16-bit tensor that is written in place gets a shadow, on which the same arithmetic is done without
 * rounding. The shadow goes on through values that are computed from the tensor, so `w.copy_(w.float() - step)` moves
 * it by `step`, while `w.copy_(master)` sets it to the master. An element whose real result is not the one that the
 * formula gives was written in some way unseen, and begins afresh. */
#ifndef GS_SHADOWS_H
#define GS_SHADOWS_H

#include "tracer/pytorch/native/op_hooks.h"

void shadows_begin(void);
void shadows_follow(const op_call *op, PyObject *output);
void shadows_see_step(void);

/* Judges the shadows that have not had their full time, and forgets all. */
void shadows_finish(void);

#endif
