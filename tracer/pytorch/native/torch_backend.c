#include "tracer/pytorch/native/torch_backend.h"

#include "tracer/pytorch/native/bridge.h"

#include "schemas/calls.h"

#include <math.h>

/* The columns that gstrace._device gives for a row, as doubles. `squares` is in units of the peak squared. */
typedef struct {
    double inf_count, negative_inf_count, nan_count, nonzero_count, peak, squares, first;
} row;

static bridge_part part = {"Reading tensors with torch ops", GS_NONE, false};

/* An interrupt can leave the Python side's work half done, so all that is in flight is then given up. */
static struct {
    int sealed, given_up;
    bool torn;
} batches;

static PyObject *call(PyObject *name, PyObject *first, PyObject *second, PyObject *third)
{
    if (part.off)
        return NULL;
    if (batches.torn) {
        PyObject *done = bridge_method(helper.device, attribute.forget);
        batches.torn = !done;
        Py_XDECREF(done);
    }
    PyObject *result =
        batches.torn ? NULL : PyObject_CallMethodObjArgs(helper.device, name, first, second, third, NULL);
    if (!result) {
        bridge_fail(&part);
        batches.torn = true;
        batches.given_up = batches.sealed;
    }
    return result;
}

static bool submit(const gs_request *request, gs_ticket ticket)
{
    PyObject *number = PyLong_FromUnsignedLongLong(ticket);
    PyObject *full = request->pass == GS_PASS_FULL ? Py_True : Py_False;
    bool queued = bridge_is_true(number ? call(attribute.submit, request->object, number, full) : NULL);
    Py_XDECREF(number);
    return queued;
}

static void launch(void)
{
    Py_XDECREF(call(attribute.launch, NULL, NULL, NULL));
}

static void seal(void)
{
    batches.sealed++;
    Py_XDECREF(call(attribute.seal, NULL, NULL, NULL));
}

/* A negative count is one that was only seen not to be zero. */
static uint64_t count_of(double count)
{
    return count < 0 ? (uint64_t)-count * GS_UNCOUNTED : (uint64_t)count;
}

static gs_stats join(const row *rows, size_t count, uint64_t elements)
{
    gs_stats stats = {.first = rows[0].first, .zero_count = elements};
    for (size_t i = 0; i < count; i++) {
        stats.inf_count += count_of(rows[i].inf_count);
        stats.negative_inf_count += count_of(rows[i].negative_inf_count);
        stats.nan_count += count_of(rows[i].nan_count);
        stats.zero_count -= (uint64_t)rows[i].nonzero_count;
        stats.peak = fmax(stats.peak, rows[i].peak);
    }
    double squares = 0;
    for (size_t i = 0; i < count && stats.peak > 0; i++)
        squares += rows[i].squares * (rows[i].peak / stats.peak) * (rows[i].peak / stats.peak);
    stats.norm = stats.peak * sqrt(squares);
    return stats;
}

/* A parcel is the bytes of some rows, and a list of (ticket, rows, elements) that accounts for them in order. */
static void deliver_parcel(PyObject *parcel, gs_deliver_fn *deliver)
{
    PyObject *bytes, *probes;
    if (!PyArg_ParseTuple(parcel, "SO!", &bytes, &PyList_Type, &probes))
        return;
    const row *rows = (const row *)(const void *)PyBytes_AsString(bytes);
    size_t left = (size_t)PyBytes_Size(bytes) / sizeof *rows;
    for (Py_ssize_t i = 0; i < PyList_Size(probes); i++) {
        unsigned long long ticket, count, elements;
        if (!PyArg_ParseTuple(PyList_GetItem(probes, i), "KKK", &ticket, &count, &elements) || !count || count > left)
            return;
        gs_stats stats = join(rows, count, elements);
        deliver(ticket, &stats);
        rows += count;
        left -= count;
    }
}

static bool collect(gs_deliver_fn *deliver, bool wait)
{
    PyObject *parcels = batches.given_up ? NULL : call(attribute.collect, wait ? Py_True : Py_False, NULL, NULL);
    bool done = parcels != Py_None;
    for (Py_ssize_t i = 0; parcels && done && !PyErr_Occurred() && i < PyList_Size(parcels); i++)
        deliver_parcel(PyList_GetItem(parcels, i), deliver);
    if (PyErr_Occurred())
        bridge_fail(&part);
    Py_XDECREF(parcels);
    batches.sealed -= done;
    batches.given_up -= batches.given_up > 0;
    return done;
}

const gs_backend torch_backend = {"torch", submit, launch, seal, collect};
