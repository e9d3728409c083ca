/* Stands in for Tensor.grad, to learn whose gradients the script or a library call has its hands on.
 *
 * Nothing can edit a gradient without fetching it, so gradients are probed around those moments only. A window runs
 * from the first touch to the next call of the training loop. */
#ifndef GS_GRAD_ACCESS_H
#define GS_GRAD_ACCESS_H

#include "tracer/pytorch/native/bridge.h"
#include "tracer/runtime/recorder.h"

typedef enum {
    ACCESS_BY_HAND,
    ACCESS_IGNORED,
    ACCESS_CHANGING, /* a library call that scales what it touches */
    ACCESS_ZEROING
} access_mode;

typedef struct {
    uint32_t reached;                     /* optimizers with a gradient that was touched */
    int counts[GS_MAX_OPTIMIZERS];        /* how many of each one's */
    int emptied[GS_MAX_OPTIMIZERS];       /* how many were set to None */
    int replaced[GS_MAX_OPTIMIZERS];      /* by an assignment, with no fetch before it, or since autograd.grad */
    int masters_given[GS_MAX_OPTIMIZERS]; /* a gradient, with none fetched yet; else negative */
    uint32_t assigned;                    /* optimizers that were given a gradient */
    const PyObject *last_fetched;
    bool last_had_gradient;
    bool any_tensor, other_gradient; /* the latter: of a tensor that no optimizer has */
} access_window;

extern access_mode grad_access_mode;
extern access_window grad_access;
extern uint64_t grad_access_total; /* in any mode */

/* Hooks the descriptor of Tensor.grad. False if it is of another kind than expected. */
bool grad_access_install(PyObject *descriptor);

/* Reports what the script has done by hand since the last call, and starts a new window. */
void grad_access_close(void);

/* Starts a new window without a report, after a library call's own has been read. */
void grad_access_reset(void);

/* Reports the zeroing that the window holds. */
void grad_access_report_zero(int slot, int site, uint32_t flags);

/* The script has computed gradients of its own, so what it assigns next need not come from what it has fetched. */
void grad_access_see_own_gradients(void);

void grad_access_new_pass(void);

#endif
