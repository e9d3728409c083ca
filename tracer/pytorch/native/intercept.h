/* Runs a Python function between the two halves of a handler.
 *
 * The calls that every step makes have handlers in C, in loop/. The others' are generators; see gstrace._patch. */
#ifndef GS_INTERCEPT_H
#define GS_INTERCEPT_H

#include "tracer/pytorch/native/grad_access.h"
#include "tracer/pytorch/native/interpose.h"
#include "tracer/pytorch/native/work.h"

typedef enum {
    HANDLER_OF_THE_LOOP,      /* ends a window of edits by hand, and makes its thread the traced one */
    HANDLER_BESIDE_THE_LOOP,  /* may come from a thread that is about to train, so only a busy loop keeps it out */
    HANDLER_ON_TRACED_THREAD, /* of no interest on any other */
    HANDLER_ON_ANY_THREAD     /* only keeps the adapter's own tables, and must be safe on several threads at once */
} handler_role;

/* One call on its way through a handler. */
typedef struct {
    struct handler *by;
    const vector_call *call;
    access_mode mode;          /* how touches of `.grad` count during the call; the first half may change it */
    PyObject *result, *error;  /* of the call, in the second half; one of them is NULL */
    long long kept;            /* for a handler in C, from its first half to its second */
    PyObject *generator;       /* paused at its yield, or NULL */
    PyObject *other_arguments; /* (args, kwargs) that the generator wants the call made with, or NULL */
    bool wants_second_half, has_failed;
    work work; /* ends with each half. If it has failed, the handler is turned off */
} handling;

typedef struct {
    const char *what; /* "Tracing ...", by which Python asks for it too */
    gs_call_kind kind;
    handler_role role;
    bool (*before)(handling *now); /* whether it wants the second half, which then runs whatever happens */
    void (*after)(handling *now);
} native_handler;

/* The list ends with an empty one. */
void intercept_add_handlers(const native_handler *list);

/* For a first half: runs a generator as if it were a handler too. Its second half comes before the caller's. */
void intercept_nest(handling *now, PyObject *generator);

/* Calls a helper with (args, kwargs). */
PyObject *intercept_pass_on(handling *now, PyObject *function);

/* Not after a failure, or once the run has ended. */
bool intercept_may_record(const handling *now);

/* Whether a traced backward pass is under way. */
bool intercept_in_backward(void);

extern PyMethodDef intercept_functions[];

#endif
