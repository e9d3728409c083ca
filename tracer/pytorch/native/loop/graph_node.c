#include "tracer/pytorch/native/loop/graph_node.h"

#include "tracer/pytorch/native/address_map.h"

/* Of torch's own types, which last. A custom function's type may go, and another take its address. */
static address_map types;

node_type graph_node_type(work *w, PyObject *node)
{
    if (!node)
        return (node_type){0};
    uint64_t known = address_map_get(&types, Py_TYPE(node));
    if (!known) {
        PyObject *answer = work_call(w, helper.describe_node, "(O)", node);
        known = (uint64_t)work_integer(w, work_item(w, answer, 0)) << 32;
        known |= (uint32_t)work_integer(w, work_item(w, answer, 1));
        if (!work_failed(w) && !(PyType_GetFlags(Py_TYPE(node)) & Py_TPFLAGS_HEAPTYPE))
            address_map_set(&types, Py_TYPE(node), known);
    }
    return (node_type){(uint32_t)(known >> 32), (uint32_t)known};
}

PyObject *graph_node_edges(work *w, PyObject *node)
{
    PyObject *edges = work_get(w, node, attribute.next_functions);
    return edges && PyTuple_Check(edges) ? edges : NULL;
}

Py_ssize_t graph_edge_count(PyObject *edges)
{
    return edges ? PyTuple_Size(edges) : 0;
}

PyObject *graph_source(PyObject *edges, Py_ssize_t index)
{
    PyObject *edge = index < graph_edge_count(edges) ? PyTuple_GetItem(edges, index) : NULL;
    return edge && PyTuple_Check(edge) && PyTuple_Size(edge) > 0 ? unless_none(PyTuple_GetItem(edge, 0)) : NULL;
}

long long graph_node_sequence_number(work *w, PyObject *node)
{
    return node ? work_integer(w, work_method(w, node, attribute._sequence_nr)) : -1;
}

static bool may_unpack(work *w, PyObject *node, PyObject *raw)
{
    PyObject *hook = work_find(w, raw, attribute.unpack_hook, NULL);
    return hook ? hook == Py_None : work_call(w, helper.may_unpack, "(OO)", node, raw) == Py_True;
}

/* One that was freed or changed in place raises, as backward is about to do. */
PyObject *graph_node_saved(work *w, PyObject *node, saved_tensor which)
{
    PyObject *const names[][2] = {
        [SAVED_SELF] = {attribute._raw_saved_self, attribute._saved_self},
        [SAVED_OTHER] = {attribute._raw_saved_other, attribute._saved_other},
        [SAVED_TARGET] = {attribute._raw_saved_target, attribute._saved_target},
        [SAVED_TOTAL_WEIGHT] = {attribute._raw_saved_total_weight, attribute._saved_total_weight}};
    PyObject *raw = unless_none(work_find(w, node, names[which][0], PyExc_RuntimeError));
    return raw && may_unpack(w, node, raw) ? unless_none(work_find(w, node, names[which][1], PyExc_RuntimeError))
                                           : NULL;
}
