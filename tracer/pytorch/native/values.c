#include "tracer/pytorch/native/values.h"

#include "kernels/stats.h"
#include "tracer/pytorch/native/address_map.h"
#include "tracer/pytorch/native/batches.h"
#include "tracer/pytorch/native/limit.h"
#include "tracer/pytorch/native/optimizers.h"
#include "tracer/runtime/recorder.h"

#include <stdio.h>

enum {
    RECENT_VALUES = 16,
    MOST_VALUES = 32, /* of one call's inputs, or outputs */
    MOST_ITEMS = 64,  /* looked at in one container, which may be a list of a million numbers */
    DEEPEST_NESTING = 5,
    WORTH_SPARING = 4096, /* elements on the host; a smaller tensor is probed again sooner than recognised */
    MOST_STORAGES = 1 << 16
};

typedef struct {
    const PyObject *address;
    gs_ticket ticket;
    bool is_bad;
    tensor_memory memory; /* if it is worth sparing: the same tensor, unchanged, need not be probed again */
} recent_value;

static recent_value recents[RECENT_VALUES];
static unsigned next_recent;
static address_map storages;
static bool linking_by_storage;
static bridge_part hooking = {"Probing the gradients of outputs", GS_NONE, false};

void values_link_by_storage(bool on)
{
    if (!on || storages.used > MOST_STORAGES)
        address_map_clear(&storages);
    linking_by_storage = on;
}

void values_forget(void)
{
    for (unsigned i = 0; i < RECENT_VALUES; i++) {
        tensor_forget(&recents[i].memory);
        recents[i].address = NULL;
    }
    address_map_clear(&storages);
}

/* An address may have been reused. That can only link a bad value to another bad one, if it is probed again. */
static recent_value *recent_at(const PyObject *address)
{
    for (unsigned age = 1; age <= RECENT_VALUES; age++) {
        recent_value *recent = &recents[(next_recent - age) % RECENT_VALUES];
        if (recent->address == address)
            return recent;
    }
    return NULL;
}

static void remember(const tensor_view *view, gs_ticket ticket, bool is_bad)
{
    recent_value *recent = &recents[next_recent++ % RECENT_VALUES];
    tensor_forget(&recent->memory);
    recent->address = view->object;
    recent->ticket = ticket;
    recent->is_bad = is_bad;
    bool costly = view->count > WORTH_SPARING || view->place != ON_HOST || gs_chosen_backend == GS_BACKEND_TORCH;
    if (costly && (PyObject *)Py_TYPE(view->object) == helper.tensor_type)
        tensor_remember(&recent->memory, view->object);
}

static int name_of(const value_search *search, gs_dtype dtype, PyObject *key)
{
    const char *base = search->role == GS_ROLE_INPUT ? "input" : "output";
    const char *word = key && search->outermost && PyUnicode_Check(key) ? PyUnicode_AsUTF8AndSize(key, NULL) : NULL;
    int *cached = !word && search->count < CACHED_POSITIONS ? &search->names->ids[search->count][dtype] : NULL;
    if (cached && *cached)
        return *cached;
    PyErr_Clear();
    char name[96];
    if (search->count == 0 && (!word || search->role == GS_ROLE_OUTPUT))
        snprintf(name, sizeof name, "%s", base);
    else if (word)
        snprintf(name, sizeof name, "%s.%.64s", base, word);
    else
        snprintf(name, sizeof name, "%s.%d", base, search->count);
    int id = gs_name_tensor(search->module, name, search->role, dtype);
    if (cached)
        *cached = id;
    return id;
}

static void hook_gradient(PyObject *tensor, const value_search *search, gs_dtype dtype)
{
    char name[32];
    snprintf(name, sizeof name, search->count ? "output.%d.grad" : "output.grad", search->count);
    int id = gs_name_tensor(search->module, name, GS_ROLE_OUTPUT_GRAD, dtype);
    Py_XDECREF(bridge_call(&hooking, helper.hook_output_grad, "(Oi)", tensor, id));
}

/* A batch asks for a gradient too, for an attack on it or a penalty. */
static bool is_a_batch(PyObject *tensor, const value_search *search)
{
    return search->names && (PyObject *)Py_TYPE(tensor) == helper.tensor_type && !optimizers_find(tensor) &&
           !bridge_function_mode_is_on() && bridge_is_true(PyObject_GetAttr(tensor, attribute.is_leaf));
}

static unsigned flags_of_input(PyObject *tensor, const tensor_view *view, const value_search *search)
{
    unsigned flags = tensor_is_parameter(tensor) ? GS_VALUE_PARAMETER : 0;
    /* Only a value outside any module can be part of the batch, unless the batch was too large to be read there. */
    if ((search->outermost || search->batch_is_unread) && tensor_requires_grad(view) && !is_a_batch(tensor, search))
        flags |= GS_VALUE_COMPUTED;
    return flags;
}

/* A container mostly hands on what its last child gave. */
static struct {
    tensor_memory memory;
    double peak;
} last_glance;

static void glance_at(tensor_view *view, value_search *search, PyObject *key)
{
    bool is_spared = view->count > WORTH_SPARING && view->plain == view->object;
    gs_stats stats = {.peak = last_glance.peak};
    if (!is_spared || !tensor_is_remembered(&last_glance.memory, view->object)) {
        search->has_bad |=
            view->place != ON_HOST || !limit_allows_value(view, search->is_work) || !tensor_is_readable(view);
        if (search->has_bad)
            return;
        gs_stats_of(&view->layout, GS_PASS_PEAK, &stats);
        if ((search->has_bad = !gs_stats_finite(&stats)))
            return;
        if (is_spared) {
            tensor_remember(&last_glance.memory, view->object);
            last_glance.peak = stats.peak;
        }
    }
    gs_forward_pass_over(search->module, name_of(search, view->layout.dtype, key), stats.peak);
}

bool values_pass_over(PyObject *output, bool is_fresh, value_search *search)
{
    static struct {
        const void *object, *data;
        int64_t count;
    } last;
    tensor_view view;
    gs_stats stats;
    if (!tensor_peek(output, &view) || view.count > WORTH_SPARING)
        return false;
    bool has_just_passed = output == last.object && view.layout.data == last.data && view.count == last.count;
    if (!is_fresh && !has_just_passed && (bridge_function_mode_is_on() || !tensor_is_readable(&view)))
        return false;
    last.object = output;
    last.data = view.layout.data;
    last.count = view.count;
    gs_stats_of(&view.layout, GS_PASS_PEAK, &stats);
    if (!gs_stats_finite(&stats))
        return false;
    search->dtypes = 1u << view.layout.dtype;
    gs_forward_pass_over(search->module, name_of(search, view.layout.dtype, NULL), stats.peak);
    return true;
}

static void report_view(tensor_view *view, value_search *search, PyObject *key)
{
    PyObject *tensor = view->object;
    bool is_input = search->role == GS_ROLE_INPUT, is_op = !search->names;
    const void *storage = linking_by_storage ? tensor_storage(view) : NULL;
    const recent_value *recent = is_op ? NULL : recent_at(tensor);
    gs_value value = {.tensor = is_op ? 0 : name_of(search, view->layout.dtype, key),
                      .flags = is_input ? flags_of_input(tensor, view, search) : search->flags};
    value.flags |= (view->count == 1 ? GS_VALUE_SINGLE : 0) | (view->layout.dtype != GS_F16 ? GS_VALUE_WIDE : 0);
    value.flags |= view->count == 0 ? GS_VALUE_EMPTY : 0;
    if (recent && view->plain == tensor && tensor_is_remembered(&recent->memory, tensor)) {
        value.producer = recent->ticket;
        search->has_bad |= recent->is_bad;
    } else if (!limit_allows_value(view, search->is_work)) {
        value.flags |= GS_VALUE_UNREAD;
        search->has_unread = true;
    } else {
        if (is_input || !is_op)
            value.producer = storage ? address_map_get(&storages, storage) : recent ? recent->ticket : 0;
        view->gating = is_input ? GS_BESIDE_GATE : GS_OPENS_GATE;
        value.ticket = tensor_probe(view, GS_PASS_PEAK);
        search->has_bad |= gs_probe_result(value.ticket) && !gs_stats_finite(gs_probe_result(value.ticket));
        if (value.ticket && !is_op)
            remember(view, value.ticket, search->has_bad);
        if (value.ticket && storage && (!is_input || (!is_op && search->outermost)))
            address_map_set(&storages, storage, value.ticket);
    }
    if (search->count == 0)
        search->first_probe = value.ticket ? value.ticket : value.producer;
    if (is_input) {
        search->flags |= value.flags & GS_VALUE_COMPUTED;
        gs_forward_input(&value);
    } else {
        gs_forward_output(&value);
    }
    if (value.ticket && (is_op || (is_input && search->outermost)))
        batches_find_bad_rows(view, value.ticket);
    if (search->hook_gradients)
        hook_gradient(tensor, search, view->layout.dtype);
}

static void report_tensor(PyObject *tensor, value_search *search, PyObject *key)
{
    tensor_view view;
    if (!tensor_open(tensor, &view))
        return;
    (search->is_glance ? glance_at : report_view)(&view, search, key);
    search->dtypes |= 1u << view.layout.dtype;
    search->count++;
    tensor_close(&view);
}

/* The attributes of a dataclass, a UserDict or the like, got without running any of its code. */
static PyObject *attributes_of(PyObject *object)
{
    if (!(PyType_GetFlags(Py_TYPE(object)) & Py_TPFLAGS_HEAPTYPE) || PyType_Check(object) ||
        PyObject_TypeCheck(object, (PyTypeObject *)helper.module_type))
        return NULL;
    if (PyCallable_Check(object) && !PyMapping_Check(object)) /* a graph's batch is both */
        return NULL;
    PyObject *attributes = PyObject_GenericGetDict(object, NULL);
    PyErr_Clear();
    if (attributes && PyDict_Size(attributes) > 0)
        return attributes;
    Py_XDECREF(attributes);
    static bridge_part part = {"Reading a batch's slots", GS_NONE, false};
    return bridge_call(&part, helper.slots_of, "(O)", object);
}

static void search_in(PyObject *object, value_search *search, int nesting, PyObject *key)
{
    if (!object || search->count >= MOST_VALUES || nesting > DEEPEST_NESTING)
        return;
    Py_INCREF(object);
    if (tensor_check(object)) {
        report_tensor(object, search, key);
    } else if (PyTuple_Check(object)) {
        for (Py_ssize_t i = 0; i < PyTuple_Size(object) && i < MOST_ITEMS; i++)
            search_in(PyTuple_GetItem(object, i), search, nesting + 1, key);
    } else if (PyList_Check(object)) {
        for (Py_ssize_t i = 0; i < PyList_Size(object) && i < MOST_ITEMS; i++)
            search_in(PyList_GetItem(object, i), search, nesting + 1, key);
    } else if (PyDict_Check(object)) {
        PyObject *name, *item;
        for (Py_ssize_t i = 0; i < MOST_ITEMS && PyDict_Next(object, &i, &name, &item);)
            search_in(item, search, nesting + 1, name);
    } else if (search->outermost && search->names && (search->role == GS_ROLE_INPUT || nesting == 0)) {
        PyObject *attributes = attributes_of(object);
        search_in(attributes, search, nesting, key);
        Py_XDECREF(attributes);
    }
    Py_DECREF(object);
}

void values_report(PyObject *container, value_search *search)
{
    search_in(container, search, 0, NULL);
}

void values_report_arguments(const vector_call *call, value_search *search)
{
    Py_ssize_t positional = vector_positional(call), named = call->names ? PyTuple_Size(call->names) : 0;
    for (Py_ssize_t i = 1; i < positional + named && i <= MOST_ITEMS; i++)
        search_in(call->values[i], search, 1, i < positional ? NULL : PyTuple_GetItem(call->names, i - positional));
}

long long values_version(const vector_call *call)
{
    long long sum = 0;
    Py_ssize_t count = vector_positional(call) + (call->names ? PyTuple_Size(call->names) : 0);
    for (Py_ssize_t i = 1; i < count; i++) {
        PyObject *value = call->values[i];
        long long version = (PyObject *)Py_TYPE(value) == helper.tensor_type ? tensor_version(value) : 0;
        if (version < 0 || PyDict_Check(value) || PyList_Check(value))
            return -1;
        sum += version;
    }
    return sum;
}

gs_value values_of_root(PyObject *tensor)
{
    tensor_view view;
    if (!tensor_open(tensor, &view))
        return (gs_value){0};
    gs_value value = {.ticket = tensor_probe(&view, GS_PASS_PEAK), .flags = GS_VALUE_COMPUTED};
    if (linking_by_storage)
        value.producer = address_map_get(&storages, tensor_storage(&view));
    tensor_close(&view);
    return value;
}
