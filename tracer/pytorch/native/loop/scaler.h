/* The handlers of the methods of PyTorch's GradScaler that every step calls. */
#ifndef GS_LOOP_SCALER_H
#define GS_LOOP_SCALER_H

#include "tracer/pytorch/native/intercept.h"

extern const native_handler scaler_handlers[];

/* For any library's scaler. */
void scaler_record_update(const gs_call *call, gs_ticket scale_before, PyObject *scale_after);

/* When scalers get new ids. */
void scaler_forget(void);

#endif
