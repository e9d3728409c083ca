/* The handlers of backward passes. */
#ifndef GS_LOOP_BACKWARD_H
#define GS_LOOP_BACKWARD_H

#include "tracer/pytorch/native/intercept.h"

extern const native_handler backward_handlers[];
extern PyMethodDef backward_functions[];

/* At a step or a zeroing, after which the same targets are a new batch. */
void backward_forget_targets(void);

/* An optimizer's step has begun, which may make passes of its own. */
void backward_begin_step(void);

#endif
