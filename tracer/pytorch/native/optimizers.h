/* The optimizers that are alive, their parameters, and the probing of their gradients and weights.
 *
 * Only weak references are held, so nothing is kept alive. Master weights that get their gradients by hand have
 * `working` copies in the model; the gradients then count as the optimizer's wherever they are at the time.
 *
 * A managed optimizer (gstrace/_managed.py) has the model's own parameters, and says where their gradients are. */
#ifndef GS_OPTIMIZERS_H
#define GS_OPTIMIZERS_H

#include "tracer/pytorch/native/bridge.h"
#include "tracer/runtime/recorder.h"

typedef struct {
    int present;        /* parameters that had a gradient at the last probe */
    int fewest_present; /* at a step that had any */
    int cleared;        /* of those, how many have been zeroed since the last backward pass */
    bool has_fp16;      /* among those gradients */
    bool all_none;      /* known to have no gradient at all */
    bool sharded, hooked, frozen;
    bool was_partly_cleared; /* by the last clearing */
    bool has_kept_some;      /* at any step so far */
    bool has_working, at_masters;
    int flat_masters;     /* how many, if they are not one for each working copy */
    bool working_cleared; /* after its gradients had moved to the masters */
    bool is_managed;
    bool was_unreadable; /* a gradient, at any time */
    int steps;           /* counted up to a few */
    bool ignores_grad;   /* its passes are not summed in `.grad`, so what the script does to that has no effect */
    bool has_stepped;
    int hook_site;   /* of a hook on its gradients, or 0 */
    int stood_in_by; /* the library whose stand-in a scaler has just stepped, or 0 */
} optimizer_facts;

/* What is known of a parameter by its address. */
typedef struct {
    const PyObject *address;
    uint32_t owners;   /* slots, less those that ignore `.grad` */
    uint32_t managers; /* slots */
    bool is_master;
    uint64_t touched_in, seen_in, cleared_in; /* for grad_access.c */
} parameter_facts;

extern const gs_front_end optimizers_front_end;

optimizer_facts *optimizer_in(int slot);

/* GS_NONE unless a slot was opened for this very object. */
int optimizers_slot_of(const PyObject *object);

/* How many this rank has started, or -1. */
int64_t optimizers_count_collectives(void);

/* NULL if no optimizer has it. */
parameter_facts *optimizers_find(const PyObject *parameter);

/* The optimizer's own parameter at that index, borrowed until the script next has control; NULL past the last. */
PyObject *optimizers_parameter(int slot, size_t index, int *module);

/* Takes note of parameters that were added or replaced. */
void optimizers_refresh(void);

void optimizers_before_backward(void);

/* A library's hook takes a gradient out of `.grad` before the pass ends. Its fetch shows whom the pass reached. */
void optimizers_see_fetch(const PyObject *address);
extern uint32_t optimizers_await_fetch; /* the managed slots that are yet to show so */

/* The slots whose gradients have changed since then. `last_module` is the last with weights that ran, or 0. */
uint32_t optimizers_after_backward(int last_module);

/* Probes a managed optimizer's gradients for its update. If none is to be found, they count as unreadable. */
void optimizers_begin_managed(int slot);

extern PyMethodDef optimizers_functions[];

#endif
