/* One look at the 16-bit weights on which the framework's Adam is about to take its first step. */
#ifndef GS_NARROW_ADAM_H
#define GS_NARROW_ADAM_H

#include "tracer/pytorch/native/bridge.h"

extern PyMethodDef narrow_adam_functions[];

#endif
