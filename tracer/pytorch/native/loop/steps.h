/* The handlers of an optimizer's step, and of its closure. */
#ifndef GS_LOOP_STEPS_H
#define GS_LOOP_STEPS_H

#include "tracer/pytorch/native/intercept.h"

extern const native_handler steps_handlers[];

/* A scaler's step() in progress. */
typedef struct {
    bool is_open;
    int scaler, site, slot;
    uint32_t stepped;         /* slots */
    PyObject *closure_scaler; /* borrowed; one whose own step takes a closure, and so is left to skip by itself */
} step_guard;

extern step_guard steps_guard;

/* The numbers may be NULL. */
void steps_record(gs_call call, int slot, PyObject *found_inf, PyObject *learning_rate, PyObject *own_scale);

/* Of all optimizers. */
long long steps_count(void);

#endif
