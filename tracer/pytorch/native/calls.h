/* The functions by which the Python handlers report the calls of a training loop. gstrace/_native.pyi lists them. */
#ifndef GS_NATIVE_CALLS_H
#define GS_NATIVE_CALLS_H

#include "tracer/pytorch/native/bridge.h"

extern PyMethodDef calls_functions[];

#endif
