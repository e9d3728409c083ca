/* The calls that change an optimizer's gradients: zeroing, clipping and unscaling. */
#ifndef GS_LOOP_GRADIENTS_H
#define GS_LOOP_GRADIENTS_H

#include "tracer/pytorch/native/intercept.h"

extern const native_handler gradients_handlers[];

/* These record a call for its optimizer, and for every other whose gradients it has touched. */
void gradients_record_zero(gs_call call, int meant_for);
void gradients_record_unscale(gs_call call, int slot, PyObject *scale);

#endif
