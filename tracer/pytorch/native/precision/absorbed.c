#include "tracer/pytorch/native/precision/absorbed.h"

#include "tracer/pytorch/native/flow.h"
#include "tracer/pytorch/native/grad_access.h"
#include "tracer/pytorch/native/ops.h"
#include "tracer/pytorch/native/precision/reading.h"
#include "tracer/pytorch/native/stack.h"

#include <math.h>

enum { MOST_BIRTHS = 1024 };

/* A mark is an index of `births` plus 1; or this, for inf or NaN that is no overflow, such as a mask. */
static const uint64_t OTHER_CAUSE = UINT64_MAX;

/* Their inf is exact, or stands for so large a number that its reciprocal is rightly 0. */
static const char *const making_true_inf[] = {"log",         "log2",  "log10", "log1p", "log_softmax",
                                              "log_sigmoid", "logit", "xlogy", "exp",   "exp2",
                                              "reciprocal",  "rsqrt", NULL};

/* Most ops that lose an inf give what a large number would, as a clamp or a softmax does. These give 0 for it. */
static const char *const dividing[] = {"div",        "rsqrt",         "reciprocal", "pow",
                                       "addcdiv",    "floor_divide",  "layer_norm", "group_norm",
                                       "batch_norm", "instance_norm", "rms_norm",   "cosine_similarity",
                                       "renorm",     "foreach_div",   NULL};
static const char *const ordering[] = {"gt", "ge", "lt", "le", "argmax", "argmin", "argsort", NULL}; /* wrong on NaN */
static const char *const reading_out[] = {"item", "tolist", "numpy", "float", NULL};
static const char *const testing[] = {"isinf", "isnan", "isfinite", "isposinf", "isneginf", NULL};

typedef struct {
    gs_call call;
    bool is_recorded; /* in this update */
    gs_stats latest;  /* of the last value with its mark, which an op in place may write over */
} birth;

static GS_ARRAY(birth) births;
static flow_map marks;

typedef struct {
    const PyObject *written;
    uint64_t mark;
    PyObject *marked; /* the argument that has it */
    bool has_other_cause;
    double peak;
} arguments;

static void find_mark(PyObject *value, void *context)
{
    arguments *seen = context;
    uint64_t mark = flow_mark_of(&marks, value);
    seen->has_other_cause |= mark == OTHER_CAUSE;
    if (mark && mark != OTHER_CAUSE && !seen->mark) {
        seen->mark = mark;
        seen->marked = value;
    }
}

static bool stats_of(PyObject *tensor, gs_stats *stats, int64_t *count)
{
    tensor_view view;
    if (!tensor_open_real(tensor, &view))
        return false;
    bool is_read = reading_stats(&view, stats);
    *count = view.count;
    tensor_close(&view);
    return is_read;
}

static void find_other_cause(PyObject *value, void *context)
{
    arguments *seen = context;
    gs_stats stats;
    int64_t count;
    if (PyFloat_Check(value)) {
        seen->has_other_cause |= !isfinite(PyFloat_AsDouble(value));
    } else if (value != seen->written && stats_of(value, &stats, &count)) {
        seen->has_other_cause |= !gs_stats_finite(&stats);
        seen->peak = fmax(seen->peak, stats.peak);
    }
}

static uint64_t mark_of_birth(const op_call *op, double input_peak)
{
    gs_call call = gs_call_of(GS_CALL_ABSORBED, stack_user_site(), 0);
    call.module = bridge_running_module();
    call.detail = gs_name_text(op->name);
    call.absorbed.input_peak = input_peak;
    size_t i = 0;
    while (i < births.count && (births.items[i].call.site != call.site || births.items[i].call.module != call.module ||
                                births.items[i].call.detail != call.detail))
        i++;
    if (i == births.count && (i == MOST_BIRTHS || !GS_RESERVE(births, i + 1)))
        return OTHER_CAUSE;
    if (i == births.count)
        births.items[births.count++].is_recorded = false;
    births.items[i].call = call;
    return i + 1;
}

static uint64_t mark_of_bad_output(const op_call *op, PyObject *output, const gs_stats *stats, arguments *seen)
{
    if (seen->mark)
        return seen->mark;
    if (seen->has_other_cause || stats->inf_count == 0 || op_is_one_of(op, making_true_inf))
        return OTHER_CAUSE;
    seen->written = ops_is_in_place(op) ? output : NULL;
    flow_visit_arguments(op, find_other_cause, seen);
    return seen->has_other_cause ? OTHER_CAUSE : mark_of_birth(op, seen->peak);
}

static bool is_whole_number(PyObject *tensor)
{
    return tensor_check(tensor) && bridge_integer(PyObject_CallMethod(tensor, "element_size", NULL), 0) > 1;
}

/* For an op whose result shows nothing of the inf that its argument may hold. */
static void see_end(const op_call *op, const arguments *seen, PyObject *output, bool gives_floats)
{
    birth *born = &births.items[seen->mark - 1];
    bool is_read_out = op_is_one_of(op, reading_out), needs_nan = op_is_one_of(op, ordering);
    bool is_cast = !gives_floats && strcmp(op->name, "to_copy") == 0 && is_whole_number(output);
    if (op_is_one_of(op, testing))
        flow_set(&marks, seen->marked, OTHER_CAUSE); /* the script looks after it */
    gs_stats stats;
    int64_t count;
    if (born->is_recorded || !(is_read_out || needs_nan || is_cast || op_is_one_of(op, dividing)) ||
        !stats_of(seen->marked, &stats, &count))
        return;
    stats = seen->marked == output && ops_is_in_place(op) ? born->latest : stats;
    bool is_a_mask = count > 1 && stats.nan_count == 0 && stats.inf_count == stats.negative_inf_count;
    uint64_t bad = stats.nan_count + (needs_nan ? 0 : stats.inf_count);
    if (bad == 0 || is_a_mask)
        return;
    gs_call call = born->call;
    call.flags |= is_read_out ? GS_TO_HOST : 0;
    call.absorbed.bad = bad < GS_UNCOUNTED ? (double)bad : NAN;
    call.absorbed.count = (double)count;
    call.absorbed.end_site = stack_user_site();
    call.absorbed.end_op = gs_name_text(op->name);
    gs_loop_call(&call, GS_NONE, 0, 0);
    born->is_recorded = true;
}

/* What an optimizer or a scaler computes is left to the rules about state and the scale. */
void absorbed_follow(const op_call *op, PyObject *output)
{
    if (grad_access_mode == ACCESS_IGNORED && !bridge_is_in_module)
        return;
    arguments seen = {.peak = NAN};
    if (marks.entries.count > 0)
        flow_visit_arguments(op, find_mark, &seen);
    tensor_view view;
    gs_stats stats = {0};
    bool gives_floats = tensor_open_real(ops_first_of(output), &view), is_read = false;
    if (gives_floats) {
        is_read = (seen.mark || view.layout.dtype == GS_F16) && reading_stats(&view, &stats);
        tensor_close(&view);
    }
    if (!gs_stats_finite(&stats)) {
        uint64_t mark = mark_of_bad_output(op, output, &stats, &seen);
        flow_set(&marks, ops_first_of(output), mark);
        if (mark != OTHER_CAUSE)
            births.items[mark - 1].latest = stats;
    } else if (seen.mark && (is_read || !gives_floats)) {
        see_end(op, &seen, output, gives_floats);
        if (seen.marked == output && ops_is_in_place(op))
            flow_set(&marks, output, 0);
    }
}

void absorbed_see_step(void)
{
    for (size_t i = 0; i < births.count; i++)
        births.items[i].is_recorded = false;
    flow_clear(&marks);
}

void absorbed_forget(void)
{
    absorbed_see_step();
    births.count = 0;
}
