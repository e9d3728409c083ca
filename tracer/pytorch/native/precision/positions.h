/* Records a sine or cosine whose argument is so large, and has been so narrow, that neighbouring positions are one. */
#ifndef GS_POSITIONS_H
#define GS_POSITIONS_H

#include "tracer/pytorch/native/op_hooks.h"

void positions_follow(const op_call *op, PyObject *output);
void positions_see_step(void);
void positions_forget(void);

#endif
