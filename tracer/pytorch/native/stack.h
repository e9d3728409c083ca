/* Finds the user's own lines on the Python stack. Every call of the loop asks, so answers are remembered. */
#ifndef GS_STACK_H
#define GS_STACK_H

#include "tracer/pytorch/native/bridge.h"

/* Whose code a file holds. */
typedef enum {
    OWNER_UNKNOWN = -1,
    OWNER_LIBRARY,   /* torch, Python or this package */
    OWNER_LAUNCHER,  /* a framework that others are built on, as Trainer is on Accelerate */
    OWNER_FRAMEWORK, /* any other that is known */
    OWNER_INSTALLED, /* any other package */
    OWNER_USER
} code_owner;

/* The id of the innermost one, with the line of a package that it has called; or 0. Leaves no exception. */
int stack_user_site(void);

/* These give a new reference, or NULL with an exception. The first is that same id. */
PyObject *stack_find_user_site(void);

/* Of all the user's lines on the stack, so that two losses that go through one helper differ. */
PyObject *stack_hash(void);

/* For a handler: whether the user's code made the call itself. So many frames of ours lie between. */
PyObject *stack_called_directly(long own_frames);

/* At the end of a run: a notebook's cell that is run again has the same file and another number. */
void stack_forget(void);

extern PyMethodDef stack_functions[];

#endif
