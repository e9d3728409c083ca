#include "tracer/pytorch/native/loop/loss_graph.h"

#include "tracer/pytorch/native/address_map.h"
#include "tracer/pytorch/native/layers.h"
#include "tracer/pytorch/native/loop/common.h"
#include "tracer/pytorch/native/loop/graph_node.h"
#include "tracer/pytorch/native/optimizers.h"
#include "tracer/pytorch/native/tensor.h"

#include <stdlib.h>

/* Sums are opened among the first nodes only. The terms that are then left still get their factors read. */
enum { NODES_WITH_SUMS = 64, MOST_NODES = 128 };
enum { MOST_TAGS = 64, MEAN_REDUCTION = 1 };

/* A scaler's multiplication. Each thread numbers its nodes from 0, and a graph may hold those of two, so the number of
 * its source tells them apart. */
typedef struct {
    long long number, source;
    uint64_t serial;
} tag;

static tag tags[MOST_TAGS];
static size_t tag_count;
static bool scaled_in_update, lost_a_scaling;
static int scalings_since_pass;

/* A subclass of Tensor gets each result as an alias. */
static PyObject *product_behind(work *w, PyObject *tensor)
{
    PyObject *node = unless_none(work_get(w, tensor, attribute.grad_fn));
    while (graph_node_is(w, node, NODE_ALIAS))
        node = graph_node_first_source(w, node);
    return graph_node_is(w, node, NODE_PRODUCT) ? node : NULL;
}

static tag tag_of(work *w, PyObject *product, PyObject *edges, uint64_t serial)
{
    return (tag){graph_node_sequence_number(w, product), graph_node_sequence_number(w, graph_source(edges, 0)), serial};
}

/* 0 unless the product is a scaler's. */
static uint64_t serial_of(work *w, PyObject *product, PyObject *edges)
{
    tag own = tag_count ? tag_of(w, product, edges, 0) : (tag){0};
    for (size_t age = 1; age <= tag_count && age <= MOST_TAGS; age++) {
        const tag *each = &tags[(tag_count - age) % MOST_TAGS];
        if (each->number == own.number && each->source == own.source)
            return each->serial;
    }
    return 0;
}

void loss_graph_scale(work *w, const gs_call *call, PyObject *scale, PyObject *loss, PyObject *scaled)
{
    gs_ticket scale_ticket = loop_number(scale);
    uint64_t serial = gs_loop_scale(call, scale_ticket, loop_number(loss));
    scaled_in_update = true;
    scalings_since_pass += scalings_since_pass < MOST_TAGS;
    lost_a_scaling |= !tensor_check(scaled);
    PyObject *product = tensor_check(scaled) ? product_behind(w, scaled) : NULL;
    if (product)
        tags[tag_count++ % MOST_TAGS] = tag_of(w, product, graph_node_edges(w, product), serial);
}

bool loss_graph_has_unused_scaling(void)
{
    return scalings_since_pass > 0;
}

void loss_graph_end_update(void)
{
    scaled_in_update = false;
}

/* The side of a product that needs no gradient, if just one is so. */
static PyObject *constant_of(work *w, PyObject *node, PyObject *edges)
{
    bool has_first = graph_source(edges, 0), has_second = graph_source(edges, 1);
    return has_first == has_second ? NULL : graph_node_saved(w, node, has_first ? SAVED_OTHER : SAVED_SELF);
}

/* Whether it multiplies or divides by a single constant. `number` is NULL if that cannot be read. */
static bool find_factor(work *w, PyObject *node, PyObject *edges, PyObject **number)
{
    bool has_first = graph_source(edges, 0), has_second = graph_source(edges, 1);
    if (has_first == has_second || (!has_first && graph_node_is(w, node, NODE_QUOTIENT)))
        return false;
    PyObject *value = *number = constant_of(w, node, edges);
    if (!value)
        return true;
    if (work_integer(w, work_method(w, value, attribute.numel)) != 1)
        return false;
    if ((PyObject *)Py_TYPE(value) != helper.tensor_type ||
        work_method(w, value, attribute.is_floating_point) != Py_True)
        *number = work_call(w, helper.total_of, "(O)", value);
    return true;
}

/* The links from the root down to a node, from the last one backwards. */
typedef struct path {
    const struct path *above;
    gs_link link;
    PyObject *number; /* the link's, not yet probed */
} path;

static bool has_link(const path *last, gs_link_kind kind)
{
    while (last && last->link.kind != kind)
        last = last->above;
    return last;
}

static bool is_reduced(const path *last)
{
    return has_link(last, GS_LINK_MEAN) || has_link(last, GS_LINK_SUM);
}

/* Each of the next two gives the path to the node's inputs, for which it may fill in `room`. */

static const path *through_reduction(work *w, PyObject *node, PyObject *edges, const path *above, path *room)
{
    PyObject *sizes = is_reduced(above) ? NULL : work_find(w, node, attribute._saved_self_sym_sizes, NULL);
    Py_ssize_t dimensions = sizes && PyTuple_Check(sizes) ? PyTuple_Size(sizes) : 0;
    uint64_t count = 1;
    for (Py_ssize_t i = 0; i < dimensions; i++)
        count *= (uint64_t)work_integer(w, PyTuple_GetItem(sizes, i));
    if (count == 1)
        return above;
    *room = (path){above, .link.kind = GS_LINK_MEAN};
    if (graph_node_is(w, node, NODE_MEAN))
        return room;

    PyObject *source = graph_source(edges, 0);
    room->link = (gs_link){graph_node_is(w, source, NODE_STACK) ? GS_LINK_STACK : GS_LINK_SUM, 0, count,
                           (uint64_t)work_integer(w, PyTuple_GetItem(sizes, 0))};
    bool may_be_masked = has_link(above, GS_LINK_OVER) && graph_node_is(w, source, NODE_PRODUCT);
    PyObject *mask = may_be_masked ? constant_of(w, source, graph_node_edges(w, source)) : NULL;
    room->number = mask ? work_call(w, helper.total_of, "(O)", mask) : NULL;
    return room;
}

typedef struct {
    PyObject *node;
    const path *above;
} place;

typedef GS_ARRAY(place) place_stack;

static void push(place_stack *pending, PyObject *node, const path *above)
{
    place *added = node ? GS_PUSH(*pending) : NULL;
    if (added)
        *added = (place){node, above};
}

/* A scale that was applied further down, or 0. */
static uint64_t scaling_below(work *w, PyObject *start)
{
    place_stack pending = {0};
    address_map seen = {0}; /* the work holds each node, so it keeps its address */
    uint64_t serial = 0;
    for (push(&pending, start, NULL); pending.count > 0 && !serial;) {
        PyObject *node = pending.items[--pending.count].node;
        if (address_map_get(&seen, node))
            continue;
        address_map_set(&seen, node, 1);
        PyObject *edges = graph_node_edges(w, node);
        serial = graph_node_is(w, node, NODE_PRODUCT) ? serial_of(w, node, edges) : 0;
        for (Py_ssize_t i = 0; i < graph_edge_count(edges); i++)
            push(&pending, graph_source(edges, i), NULL);
    }
    free(pending.items);
    free(seen.entries);
    return serial;
}

static bool awaits_scaling(const path *above)
{
    return scaled_in_update && !has_link(above, GS_LINK_SCALING);
}

/* Under a reduction, a sum is part of one term, unless the scale has yet to be found and some of its parts have it. */
static bool is_sum_of_terms(work *w, PyObject *node, const path *above)
{
    return !is_reduced(above) || (awaits_scaling(above) && scaling_below(w, node));
}

/* Whether it only picks or weighs elements of a scaled tensor, or of a sum that has a scale below it. Each element of
 * that has all the terms. */
static bool weighs_scaled_values(work *w, PyObject *node)
{
    while (graph_node_is(w, node, NODE_WEIGHING | NODE_PASSING)) {
        PyObject *edges = graph_node_edges(w, node), *first = graph_source(edges, 0), *second = graph_source(edges, 1);
        if (graph_node_is(w, node, NODE_PRODUCT) && serial_of(w, node, edges))
            return true;
        node = first && second ? NULL : first ? first : second;
    }
    return graph_node_is(w, node, NODE_ELEMENTWISE_SUM) && scaling_below(w, node);
}

static const path term_ends;

static const path *through(work *w, PyObject *node, PyObject *edges, const path *above, path *room)
{
    uint32_t traits = graph_node_type(w, node).traits;
    *room = (path){above, .link.kind = GS_LINK_SCALING};
    if ((traits & NODE_PRODUCT) && (room->link.count = serial_of(w, node, edges)))
        return room;
    if (traits & (NODE_PRODUCT | NODE_QUOTIENT)) {
        room->link.kind = traits & NODE_PRODUCT ? GS_LINK_TIMES : GS_LINK_OVER;
        if (find_factor(w, node, edges, &room->number))
            return room;
    }
    if ((traits & NODE_WEIGHING) && (awaits_scaling(above) || scalings_since_pass > 1) &&
        weighs_scaled_values(w, node)) {
        *room = (path){above, .link.kind = GS_LINK_OVER}; /* an unknown factor */
        return room;
    }
    if (traits & NODE_OWN_QUOTIENT) {
        room->link.kind = GS_LINK_MEAN;
        return room;
    }
    if (traits & (NODE_MEAN | NODE_SUM))
        return through_reduction(w, node, edges, above, room);
    bool passes =
        (traits & (NODE_PASSING | NODE_OWN_PRODUCT)) || ((traits & NODE_BRANCHING) && is_sum_of_terms(w, node, above));
    return passes ? above : &term_ends;
}

static bool is_model_output(work *w, PyObject *node)
{
    while (graph_node_is(w, node, NODE_PASSING))
        node = graph_node_first_source(w, node);
    return node && (uint64_t)graph_node_sequence_number(w, node) < (uint64_t)layers_sequence_at_exit();
}

/* The targets or weights; or a model's output less the targets, which can only go bad through them. */
static PyObject *target_of(work *w, PyObject *node, uint32_t traits)
{
    if (traits & NODE_PRODUCT) /* soft labels or weights */
        return constant_of(w, node, graph_node_edges(w, node));
    if (!(traits & (NODE_POWER | NODE_ABSOLUTE)))
        return traits & NODE_HAS_TARGET ? graph_node_saved(w, node, SAVED_TARGET) : NULL;
    PyObject *difference = graph_node_first_source(w, node);
    PyObject *edges = graph_node_is(w, difference, NODE_DIFFERENCE) ? graph_node_edges(w, difference) : NULL;
    PyObject *first = graph_source(edges, 0), *second = graph_source(edges, 1);
    bool is_of_output = !(first && second) && is_model_output(w, first ? first : second);
    return is_of_output ? graph_node_saved(w, node, SAVED_SELF) : NULL;
}

static void report_links(const path *last)
{
    if (!last)
        return;
    report_links(last->above);
    gs_link link = last->link;
    link.number = loop_number(last->number);
    gs_loss_link(&link);
}

/* Gives its targets. The search for a scale below may cover the whole model, so it needs a reason. */
static PyObject *report_term(work *w, PyObject *end, const path *last, bool is_unread, bool wants_labels)
{
    bool may_be_scaled = has_link(last, GS_LINK_SCALING) ? is_unread && scalings_since_pass > 1 : scaled_in_update;
    path scaling = {last, .link.kind = GS_LINK_SCALING}, unknown = {&scaling, .link.kind = GS_LINK_OVER};
    if (may_be_scaled && (scaling.link.count = scaling_below(w, end)))
        last = &unknown;
    node_type type = graph_node_type(w, end);
    gs_term term = {.signature = type.signature, .ends_in_loss = type.traits & (NODE_HAS_REDUCTION | NODE_NONLINEAR)};
    term.is_hinge = graph_node_is(w, type.traits & NODE_POWER ? graph_node_first_source(w, end) : end, NODE_HINGE);
    PyObject *target = wants_labels || !(type.traits & NODE_HAS_TOTAL_WEIGHT) ? target_of(w, end, type.traits) : NULL;
    if (work_failed(w))
        return NULL;
    report_links(last);
    term.target = loop_number(target);
    gs_loss_end_term(&term);
    gs_probe_launch();
    return target;
}

static PyObject *report_unread(work *w, place at)
{
    return report_term(w, at.node, &(path){at.above, .link.kind = GS_LINK_OVER}, true, false);
}

/* Of one of torch's losses. That over classes counts only the labels that it does not ignore. */
static const path *with_own_mean(work *w, PyObject *node, const path *above, path *room)
{
    uint32_t traits = graph_node_type(w, node).traits;
    PyObject *reduction = traits & NODE_HAS_REDUCTION ? work_get(w, node, attribute._saved_reduction) : NULL;
    if (!reduction || !PyLong_Check(reduction) || work_integer(w, reduction) != MEAN_REDUCTION)
        return above;
    *room = (path){above, .link.kind = GS_LINK_MEAN};
    room->number = traits & NODE_HAS_TOTAL_WEIGHT ? graph_node_saved(w, node, SAVED_TOTAL_WEIGHT) : NULL;
    return room;
}

/* A sum may begin with a 0 that asks for a gradient, and that nothing learns. */
static bool is_start_of_a_sum(work *w, place at)
{
    PyObject *leaf =
        graph_node_is(w, at.node, NODE_LEAF) && !is_reduced(at.above) ? work_get(w, at.node, attribute.variable) : NULL;
    return leaf && (PyObject *)Py_TYPE(leaf) == helper.tensor_type && !optimizers_find(leaf);
}

/* A term is a path from the root to a reduction, or to a node that cannot be seen through. */
PyObject *loss_graph_examine(work *w, PyObject *root, bool wants_labels)
{
    static place_stack pending;
    path rooms[MOST_NODES];
    PyObject *first_target = NULL;
    pending.count = 0;
    push(&pending, unless_none(work_get(w, root, attribute.grad_fn)), NULL);
    for (path *room = rooms; room < rooms + MOST_NODES && pending.count > 0; room++) {
        place at = pending.items[--pending.count];
        if (is_start_of_a_sum(w, at))
            continue;
        bool is_a_loss = graph_node_is(w, at.node, NODE_HAS_REDUCTION);
        PyObject *edges = is_a_loss ? NULL : graph_node_edges(w, at.node), *target = NULL;
        const path *below = through(w, at.node, edges, at.above, room);
        bool is_unread =
            below != &term_ends && room >= rooms + NODES_WITH_SUMS && graph_node_is(w, at.node, NODE_BRANCHING);
        if (is_unread)
            target = report_unread(w, at);
        else if (below == &term_ends)
            target = report_term(w, at.node, with_own_mean(w, at.node, at.above, room), false, wants_labels);
        for (Py_ssize_t i = 0; below != &term_ends && !is_unread && i < graph_edge_count(edges); i++)
            push(&pending, graph_source(edges, i), below);
        first_target = first_target ? first_target : target;
    }
    for (size_t i = 0; i < pending.count; i++) {
        PyObject *target = report_unread(w, pending.items[i]);
        first_target = first_target ? first_target : target;
    }
    scalings_since_pass = 0;
    if (!work_failed(w))
        gs_loss_end_root(&(gs_root){scaled_in_update, lost_a_scaling});
    return first_target;
}

/* The constant that a tensor is a product with, if that multiplication is new and is no scaler's yet. Else None. */
static PyObject *py_factor_since(PyObject *self, PyObject *args)
{
    PyObject *tensor, *number = NULL;
    long long since;
    if (!PyArg_ParseTuple(args, "OL", &tensor, &since))
        return NULL;
    work w = {0};
    PyObject *product = product_behind(&w, tensor), *edges = graph_node_edges(&w, product);
    bool is_found = product && graph_node_sequence_number(&w, product) >= since && !serial_of(&w, product, edges) &&
                    find_factor(&w, product, edges, &number);
    number = Py_NewRef(or_none(is_found ? number : NULL));
    if (!work_end(&w))
        Py_CLEAR(number);
    return number;
}

static PyObject *py_lose_a_scaling(PyObject *self, PyObject *unused)
{
    lost_a_scaling = true;
    Py_RETURN_NONE;
}

PyMethodDef loss_graph_functions[] = {
    {"factor_since", py_factor_since, METH_VARARGS, NULL},
    {"lose_a_scaling", py_lose_a_scaling, METH_NOARGS, NULL},
    {0},
};
