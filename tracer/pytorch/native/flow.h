/* Marks that follow values from op to op. A mark lies on a tensor's storage, so its views have it too, and it goes when
 * that storage does. */
#ifndef GS_FLOW_H
#define GS_FLOW_H

#include "schemas/common/array.h"
#include "tracer/pytorch/native/address_map.h"
#include "tracer/pytorch/native/op_hooks.h"

/* Starts as {0}. */
typedef struct {
    address_map positions; /* of a storage among the entries, plus 1 */
    GS_ARRAY(struct flow_entry) entries;
} flow_map;

/* 0 for a tensor without a mark, and for anything but a dense tensor. */
uint64_t flow_mark_of(const flow_map *map, PyObject *tensor);

/* For a tensor, or those in a tuple or a list. A mark of 0 takes the old one off. */
void flow_set(flow_map *map, PyObject *tensors, uint64_t mark);

void flow_clear(flow_map *map);

typedef void flow_visitor(PyObject *value, void *context);

/* Visits a value, or each item if it is a tuple or a list. */
void flow_visit(PyObject *values, flow_visitor *visit, void *context);

/* The same for each of an op's arguments, but `out`. */
void flow_visit_arguments(const op_call *op, flow_visitor *visit, void *context);

#endif
