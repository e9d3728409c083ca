/* Sees single ops: each call that Python makes to one of torch's functions or tensor methods.
 *
 * A dispatch mode or a function mode would see them too, but torch behaves differently while either is on: some ops
 * take another path and give other bits, and guards such as inference_mode assume that modes nest. So the calls are
 * hooked where Python makes them, and torch knows nothing of it. The hooks go in when they are first wanted. */
#ifndef GS_OPS_H
#define GS_OPS_H

#include "tracer/pytorch/native/op_hooks.h"

/* What is to be done with the ops of one thread. */
typedef struct {
    bool forward;  /* probe their inputs and outputs */
    bool backward; /* note the module and line of the autograd nodes that they make */
    int module;
    unsigned long thread;
} ops_watch;

void ops_set_watch(ops_watch wanted);

/* Passes the traced thread's ops to helper.hear, which looks for those on gradients. */
void ops_listen(bool on);

/* Is shown each op of the traced thread that has returned, outside backward passes, until it is taken off. */
typedef void ops_follower(const op_call *op, PyObject *output);
void ops_follow(ops_follower *follower, bool on);

/* Also with `out`. A follower is then shown what the op has written, and not what it returns. */
bool ops_is_in_place(const op_call *op);

/* Whether the result is the op's first argument, or a view of it. */
bool ops_gives_a_view(const op_call *op, PyObject *result);

/* Of a tuple or a list; any other value is its own first. */
PyObject *ops_first_of(PyObject *value);

/* Not once torch.compile is in use, nor after a failure. */
bool ops_can_be_seen(void);

/* Whether followers would be shown an op that began now. */
bool ops_would_follow(void);

extern PyMethodDef ops_functions[];

#endif
