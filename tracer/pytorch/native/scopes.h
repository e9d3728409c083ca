/* Reports each call of a module as a scope, with its inputs and outputs.
 *
 * On the host a healthy step takes a short cut. An inner module is not reported as it begins, and its outputs get a
 * glance. Only when one is not finite are the modules that are running reported, with their arguments, which are still
 * alive; and then the rest of the pass in full. A module that changes its arguments is always reported as it begins. */
#ifndef GS_SCOPES_H
#define GS_SCOPES_H

#include "tracer/pytorch/native/interpose.h"

/* It lives on the stack, for as long as the call. */
typedef struct module_scope {
    struct module_scope *outer;
    const vector_call *call;
    int module;
    bool is_reported, read_inputs;
    long long version;        /* of its arguments */
    uint64_t window_position; /* see window.h */
} module_scope;

/* False if memory has run out. */
bool scopes_add_module(int module, bool is_library_leaf);

/* Before an outermost module, and after it. The latter gives a bit for each gs_dtype among the outputs. */
void scopes_begin_pass(bool has_graph);
unsigned scopes_end_pass(void);

/* The short cuts, which need no shield. Each is false if the next two must be called instead. */
bool scopes_enter_quickly(module_scope *scope, int module, const vector_call *call);
bool scopes_leave_quickly(module_scope *scope, PyObject *result);

void scopes_enter(module_scope *scope, int module, const vector_call *call);
void scopes_leave(module_scope *scope, PyObject *result, PyObject *error);

#endif
