/* Reads a node of autograd's graph. Each function takes NULL for a node. */
#ifndef GS_GRAPH_NODE_H
#define GS_GRAPH_NODE_H

#include "tracer/pytorch/native/work.h"

/* What is known of a node by its type; gstrace._loss gives them. */
enum {
    NODE_PRODUCT = 1 << 0,
    NODE_QUOTIENT = 1 << 1,
    NODE_OWN_QUOTIENT = 1 << 2, /* only torch's own losses make the variants that take a plain number */
    NODE_OWN_PRODUCT = 1 << 3,
    NODE_MEAN = 1 << 4,
    NODE_SUM = 1 << 5,
    NODE_PASSING = 1 << 6, /* leaves the values as they are, but for their sign */
    NODE_BRANCHING = 1 << 7,
    NODE_ALIAS = 1 << 8,
    NODE_STACK = 1 << 9,
    NODE_DIFFERENCE = 1 << 10,
    NODE_POWER = 1 << 11,
    NODE_ABSOLUTE = 1 << 12,
    NODE_HINGE = 1 << 13,
    NODE_NONLINEAR = 1 << 14,
    NODE_HAS_REDUCTION = 1 << 15, /* one of torch's losses */
    NODE_HAS_TARGET = 1 << 16,
    NODE_HAS_TOTAL_WEIGHT = 1 << 17, /* a loss over classes, whose targets are integers */
    NODE_LEAF = 1 << 18,
    NODE_ELEMENTWISE_SUM = 1 << 19,
    NODE_WEIGHING = 1 << 20 /* picks elements; or weighs them, if its other side is a constant */
};

typedef struct {
    uint32_t traits, signature;
} node_type;

node_type graph_node_type(work *w, PyObject *node);

static inline bool graph_node_is(work *w, PyObject *node, uint32_t any_of)
{
    return graph_node_type(w, node).traits & any_of;
}

/* Its edges, for the two functions below. */
PyObject *graph_node_edges(work *w, PyObject *node);
Py_ssize_t graph_edge_count(PyObject *edges);

/* The node that made that input; NULL if it is a constant, or there is none. */
PyObject *graph_source(PyObject *edges, Py_ssize_t index);

static inline PyObject *graph_node_first_source(work *w, PyObject *node)
{
    return graph_source(graph_node_edges(w, node), 0);
}

/* -1 for a parameter's. */
long long graph_node_sequence_number(work *w, PyObject *node);

typedef enum { SAVED_SELF, SAVED_OTHER, SAVED_TARGET, SAVED_TOTAL_WEIGHT } saved_tensor;

/* NULL if it has none, or a checkpoint has saved it: to unpack that would run the forward pass again. */
PyObject *graph_node_saved(work *w, PyObject *node, saved_tensor which);

#endif
