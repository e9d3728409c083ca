/* An optimizer's parameters in its own order, each with its layer and its name. */
#ifndef GS_PARAMETER_LIST_H
#define GS_PARAMETER_LIST_H

#include "schemas/common/array.h"
#include "tracer/pytorch/native/tensor.h"

typedef struct {
    PyObject *name;
    int module;
    bool tied, used_in_fp16;
    double share;
    int gradient_ids[GS_F64 + 1], weight_ids[GS_F64 + 1];
} parameter;

typedef GS_ARRAY(PyObject *) object_list;

/* The objects are compared with the optimizer's own several times a step, so they lie close together. */
typedef struct {
    object_list objects; /* borrowed: valid from a refresh until the script next has control */
    GS_ARRAY(parameter) details;
} parameter_list;

typedef struct {
    bool sharded, hooked, frozen;
} parameter_traits;

/* Adds the tensors of a Python list, or of NULL. `before` is what the same lists held last time. */
void parameter_list_gather(object_list *objects, PyObject *list, const parameter_list *before);

bool parameter_list_holds(const parameter_list *list, const object_list *objects);

/* Makes it hold these, which belong to the optimizer in `slot`, and names them. */
parameter_traits parameter_list_fill(parameter_list *list, const object_list *objects, int slot);

void parameter_list_empty(parameter_list *list);

/* The tensor id of the parameter or of its gradient; 0 if it has no name. */
int parameter_name(parameter *each, gs_role role, gs_dtype dtype);

#endif
