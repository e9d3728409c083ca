/* Runs one of torch's functions between the two halves of a Python handler; see gstrace._patch. */
#ifndef GS_INTERCEPT_H
#define GS_INTERCEPT_H

#include "tracer/pytorch/native/bridge.h"

extern PyMethodDef intercept_functions[];

#endif
