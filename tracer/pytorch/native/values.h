/* Finds the tensors among a module's or an op's arguments and results, probes each once, and links it to its maker. */
#ifndef GS_VALUES_H
#define GS_VALUES_H

#include "tracer/pytorch/native/interpose.h"
#include "tracer/pytorch/native/tensor.h"
#include "tracer/runtime/recorder.h"

enum { CACHED_POSITIONS = 2 };

/* A module's tensor ids, so that a name is not looked up on every call. */
typedef struct {
    int ids[CACHED_POSITIONS][GS_F64 + 1];
} value_names;

typedef struct {
    gs_role role;       /* input or output */
    int module;         /* 0 for an op, whose values have no names */
    value_names *names; /* with a module */
    bool outermost;     /* also look into objects, and name values by their keys */
    bool hook_gradients;
    bool is_work;         /* the call reads or writes these values whole; see limit.h */
    bool batch_is_unread; /* an input of the outermost module was over that limit */
    unsigned flags;       /* given to outputs; gathered from inputs */
    bool is_glance;       /* outputs on the host are only passed over, up to the first that is not finite */

    /* Filled in. */
    gs_ticket first_probe; /* of the first value, now or where it was made; or 0 */
    bool has_bad;          /* as far as is known at once; for a glance, also if it needs a proper look */
    int count;
    bool has_unread;
    unsigned dtypes; /* a bit for each gs_dtype seen */
} value_search;

void values_report(PyObject *container, value_search *search);

/* For the call of a module, which is itself the first argument. */
void values_report_arguments(const vector_call *call, value_search *search);

/* A glance at a small tensor that needs no shield. False unless it has passed. Its storage is not checked if a kernel
 * has just written it, or it has just passed, as when a container hands on its child's output. */
bool values_pass_over(PyObject *output, bool is_fresh, value_search *search);

/* The sum of the versions of the tensors among a module's arguments; negative if any may change without that showing.
 */
long long values_version(const vector_call *call);

/* While ops are watched, values are also linked by their storage, which views share. */
void values_link_by_storage(bool on);

/* At the end of a run, whose tickets mean nothing to the next. */
void values_forget(void);

/* For the loss: probes it afresh. */
gs_value values_of_root(PyObject *tensor);

#endif
