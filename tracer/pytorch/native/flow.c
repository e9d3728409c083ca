#include "tracer/pytorch/native/flow.h"

#include "tracer/pytorch/native/tensor.h"

enum {
    MOST_ITEMS = 1024,     /* of a list, which may hold a million numbers */
    FIRST_SWEEP = 1 << 10, /* entries, after which those of freed storages are dropped */
};

struct flow_entry {
    const void *address;
    PyObject *storage; /* weak */
    uint64_t mark;
};

static PyObject *storage_of(PyObject *tensor)
{
    tensor_view view;
    bool is_float = tensor_open_real(tensor, &view), is_plain = (PyObject *)Py_TYPE(tensor) == helper.tensor_type;
    PyObject *holder = is_float ? (view.is_copy ? NULL : view.plain) : is_plain ? tensor : NULL;
    PyObject *storage = holder ? bridge_method(holder, attribute.untyped_storage) : NULL;
    if (is_float)
        tensor_close(&view);
    PyErr_Clear();
    return storage;
}

static bool is_alive(const struct flow_entry *entry)
{
    PyObject *storage = entry->storage ? PyObject_CallNoArgs(entry->storage) : NULL;
    Py_XDECREF(storage);
    return storage && storage != Py_None;
}

static struct flow_entry *entry_of(const flow_map *map, const PyObject *storage)
{
    uint64_t position = storage ? address_map_get(&map->positions, storage) : 0;
    return position ? &map->entries.items[position - 1] : NULL;
}

uint64_t flow_mark_of(const flow_map *map, PyObject *tensor)
{
    PyObject *storage = map->entries.count > 0 ? storage_of(tensor) : NULL;
    const struct flow_entry *entry = entry_of(map, storage);
    Py_XDECREF(storage);
    return entry && is_alive(entry) ? entry->mark : 0;
}

static void sweep(flow_map *map, bool keeps_the_living)
{
    size_t kept = 0;
    address_map_clear(&map->positions);
    for (size_t i = 0; i < map->entries.count; i++) {
        struct flow_entry entry = map->entries.items[i];
        if (keeps_the_living && entry.mark && is_alive(&entry)) {
            map->entries.items[kept++] = entry;
            address_map_set(&map->positions, entry.address, kept);
        } else {
            Py_XDECREF(entry.storage);
        }
    }
    map->entries.count = kept;
}

typedef struct {
    flow_map *map;
    uint64_t mark;
} marking;

static void set_one(PyObject *tensor, void *context)
{
    const marking *wanted = context;
    flow_map *map = wanted->map;
    if (map->entries.count >= FIRST_SWEEP && map->entries.count == map->entries.capacity) {
        sweep(map, true);
        (void)GS_RESERVE(map->entries, 2 * map->entries.count);
    }
    PyObject *storage = storage_of(tensor);
    struct flow_entry *entry = entry_of(map, storage);
    if (!entry && storage && wanted->mark && (entry = GS_PUSH(map->entries))) {
        *entry = (struct flow_entry){.address = storage};
        address_map_set(&map->positions, storage, map->entries.count);
    }
    if (entry) {
        Py_XDECREF(entry->storage);
        *entry = (struct flow_entry){storage, PyWeakref_NewRef(storage, NULL), wanted->mark};
    }
    PyErr_Clear();
    Py_XDECREF(storage);
}

void flow_set(flow_map *map, PyObject *tensors, uint64_t mark)
{
    if (mark || map->entries.count > 0)
        flow_visit(tensors, set_one, &(marking){map, mark});
}

void flow_clear(flow_map *map)
{
    sweep(map, false);
}

void flow_visit(PyObject *values, flow_visitor *visit, void *context)
{
    if (PyTuple_Check(values)) {
        for (Py_ssize_t i = 0; i < PyTuple_Size(values) && i < MOST_ITEMS; i++)
            visit(PyTuple_GetItem(values, i), context);
    } else if (PyList_Check(values)) {
        for (Py_ssize_t i = 0; i < PyList_Size(values) && i < MOST_ITEMS; i++)
            visit(PyList_GetItem(values, i), context);
    } else {
        visit(values, context);
    }
}

void flow_visit_arguments(const op_call *op, flow_visitor *visit, void *context)
{
    for (Py_ssize_t i = 0; i < PyTuple_Size(op->args); i++)
        flow_visit(PyTuple_GetItem(op->args, i), visit, context);
    PyObject *name, *value;
    for (Py_ssize_t i = 0; op->kwargs && PyDict_Next(op->kwargs, &i, &name, &value);) {
        if (PyUnicode_Compare(name, attribute.out) != 0)
            flow_visit(value, visit, context);
    }
}
