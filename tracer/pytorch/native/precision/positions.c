#include "tracer/pytorch/native/precision/positions.h"

#include "tracer/pytorch/native/flow.h"
#include "tracer/pytorch/native/ops.h"
#include "tracer/pytorch/native/precision/reading.h"
#include "tracer/pytorch/native/stack.h"

#include <math.h>

enum { MOST_SOURCES = 4096, MOST_RECORDED = 16 }; /* the latter in one update */

/* A large activation that is scaled down to less than a turn or so before its sine is no position. */
static const double LEAST_ANGLE = 8;

/* A mark is an index of `sources` plus 1; or this, for a cast that may hold whole numbers exactly. */
static const uint64_t FRESH_CAST = UINT64_MAX;

static const char *const periodic[] = {"sin", "cos", "polar", NULL};
static const char *const casting[] = {"to_copy", "arange", "linspace", "tensor", NULL};

/* They keep an angle's error in proportion. */
static const char *const carrying[] = {
    "to_copy", "mul",   "div",          "add",    "sub",    "neg",        "matmul",  "mm",
    "bmm",     "outer", "einsum",       "cat",    "concat", "stack",      "repeat",  "repeat_interleave",
    "tile",    "index", "index_select", "gather", "clone",  "contiguous", "reshape", "flatten",
    NULL};

/* A 16-bit tensor that cannot hold all whole numbers up to its peak. */
typedef struct {
    double peak;
    gs_dtype dtype;
    int site;
    bool counts; /* it was made from whole numbers */
} source;

static GS_ARRAY(source) sources;
static flow_map marks;
static GS_ARRAY(gs_call) recorded;

/* Just under the peak, since a power of two itself is exact. */
static double spacing_of(const source *of)
{
    return spacing_at(of->peak * (1 - 0x1p-12), of->dtype);
}

static bool measure(PyObject *tensor, source *found)
{
    tensor_view view;
    gs_stats stats;
    if (!tensor_open_real(tensor, &view))
        return false;
    bool is_read = reading_stats(&view, &stats);
    *found = (source){is_read ? stats.peak : 0, view.layout.dtype, 0, false};
    tensor_close(&view);
    return is_read;
}

static bool is_a_narrow_tensor(PyObject *value, bool *is_float)
{
    tensor_view view;
    if (!(*is_float = tensor_open_real(value, &view)))
        return false;
    tensor_close(&view);
    return is_narrow(view.layout.dtype);
}

/* 0 if it holds each whole number. */
static uint64_t mark_for(PyObject *narrow, bool counts)
{
    source found;
    if (!measure(narrow, &found) || spacing_of(&found) <= 1)
        return 0;
    found.site = stack_user_site();
    found.counts = counts;
    for (size_t i = 0; i < sources.count; i++) {
        if (sources.items[i].site == found.site && sources.items[i].dtype == found.dtype) {
            sources.items[i] = found;
            return i + 1;
        }
    }
    source *added = sources.count < MOST_SOURCES ? GS_PUSH(sources) : NULL;
    if (added)
        *added = found;
    return added ? sources.count : 0;
}

typedef struct {
    uint64_t mark;
    PyObject *narrow;
    bool has_floats;
} arguments;

static void see_argument(PyObject *value, void *context)
{
    arguments *seen = context;
    bool is_float;
    seen->narrow = is_a_narrow_tensor(value, &is_float) && !seen->narrow ? value : seen->narrow;
    seen->has_floats |= is_float;
    uint64_t mark = is_float ? flow_mark_of(&marks, value) : 0;
    seen->mark = mark && mark != FRESH_CAST ? mark : seen->mark;
}

static void record_once(const op_call *op, const source *coarse)
{
    gs_call call = gs_call_of(GS_CALL_COARSE, stack_user_site(), flag_of_narrow(coarse->dtype));
    call.module = bridge_running_module();
    for (size_t i = 0; i < recorded.count; i++) {
        if (recorded.items[i].module == call.module && (call.module || recorded.items[i].site == call.site))
            return;
    }
    gs_call *kept = recorded.count < MOST_RECORDED ? GS_PUSH(recorded) : NULL;
    if (!kept)
        return;
    call.detail = gs_name_text(op->name);
    call.coarse.peak = coarse->peak;
    call.coarse.spacing = spacing_of(coarse);
    call.coarse.source_site = coarse->site;
    *kept = call;
    gs_loop_call(&call, GS_NONE, 0, 0);
}

static void see_angle(const op_call *op)
{
    Py_ssize_t count = PyTuple_Size(op->args);
    PyObject *angle = count > 0 ? PyTuple_GetItem(op->args, count - 1) : Py_None;
    source own;
    if (ops_is_in_place(op) || !measure(angle, &own))
        return;
    uint64_t mark = flow_mark_of(&marks, angle);
    const source *earlier = mark && mark != FRESH_CAST ? &sources.items[mark - 1] : NULL;
    if (earlier && (earlier->counts || own.peak >= LEAST_ANGLE))
        record_once(op, earlier);
    else if (is_narrow(own.dtype) && spacing_of(&own) >= (mark == FRESH_CAST ? 2 : 1))
        record_once(op, &own);
}

void positions_follow(const op_call *op, PyObject *output)
{
    if (op_is_one_of(op, periodic)) {
        see_angle(op);
        return;
    }
    bool is_cast = op_is_one_of(op, casting), gives_floats;
    if (!is_cast && !op_is_one_of(op, carrying))
        return;
    bool gives_narrow = is_a_narrow_tensor(output, &gives_floats);
    if (!gives_floats || (gives_narrow && !is_cast && marks.entries.count == 0))
        return;
    arguments seen = {0};
    flow_visit_arguments(op, see_argument, &seen);
    if (!seen.mark && gives_narrow && !seen.has_floats)
        seen.mark = mark_for(output, true);
    else if (!seen.mark && !gives_narrow && seen.narrow)
        seen.mark = mark_for(seen.narrow, false);
    flow_set(&marks, output, seen.mark || !(is_cast && gives_narrow) ? seen.mark : FRESH_CAST);
}

void positions_see_step(void)
{
    recorded.count = 0;
}

void positions_forget(void)
{
    recorded.count = sources.count = 0;
    flow_clear(&marks);
}
