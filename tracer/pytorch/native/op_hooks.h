/* The hooks on torch's functions, tensor methods and subscripts, which bring each call to ops.c in one form. */
#ifndef GS_OP_HOOKS_H
#define GS_OP_HOOKS_H

#include "tracer/pytorch/native/bridge.h"

enum {
    OP_IN_PLACE = 1 << 0,       /* writes its first argument */
    OP_NAMED_BY_OBJECT = 1 << 1 /* the `__call__` of objects that are each an op; helper.describe_op tells which */
};

typedef struct op_call {
    const char *name;
    unsigned flags;
    PyObject *args;                              /* a tuple, which begins with the tensor if the op is its method */
    PyObject *kwargs;                            /* a dict, or NULL */
    PyObject *(*make)(const struct op_call *op); /* calls torch just as Python would have */
    const void *original;                        /* for `make` */
} op_call;

/* Whether the op's name is one of these, which end in NULL. */
bool op_is_one_of(const op_call *op, const char *const *names);

/* While it has a listener, the hooks hand it each call that `wants_call` agrees to. It must make the call. */
typedef struct {
    bool (*wants_call)(void);
    PyObject *(*run)(const op_call *op);
} op_listener;

void op_hooks_listen(const op_listener *listener); /* or NULL */
void op_hooks_see_step(void);

extern PyMethodDef op_hooks_functions[];

#endif
