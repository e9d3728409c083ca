/* Among watched ops, finds a number that 16 bits round to 0 or 1, as an epsilon or a bound of 1 - 1e-6, and records the
 * lines that take the value which it was to guard. */
#ifndef GS_GUARDS_H
#define GS_GUARDS_H

#include "tracer/pytorch/native/op_hooks.h"

void guards_follow(const op_call *op, PyObject *output);

/* At the end of a run. */
void guards_forget(void);

#endif
