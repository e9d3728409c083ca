/* Follows each inf that an fp16 op makes from finite inputs, and records those that vanish with a wrong result. */
#ifndef GS_ABSORBED_H
#define GS_ABSORBED_H

#include "tracer/pytorch/native/op_hooks.h"

void absorbed_follow(const op_call *op, PyObject *output);
void absorbed_see_step(void);
void absorbed_forget(void);

#endif
