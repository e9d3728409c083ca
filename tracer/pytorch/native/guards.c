#include "tracer/pytorch/native/guards.h"

#include "kernels/half.h"
#include "tracer/pytorch/native/flow.h"
#include "tracer/pytorch/native/stack.h"
#include "tracer/pytorch/native/tensor.h"

#include <math.h>

enum {
    REACH = 4, /* ops after the guard, as in sqrt(1 - clamp(x) ** 2) */
    MOST_GUARDS = 64
};

/* Each has a guard's site as its detail, and the site of a line that it reaches. */
static gs_call recorded[MOST_GUARDS];
static int recorded_count;

/* A mark is the ops that it may still pass times MOST_GUARDS, plus an index of `recorded`. */
static flow_map guarded;

typedef struct {
    gs_dtype dtype; /* of the output */
    double lost;    /* or 0 */
    uint64_t mark;
} arguments;

static bool is_lost(double number, gs_dtype dtype)
{
    float kept = dtype == GS_F16 ? gs_f16_to_float(gs_f16_from_float((float)number))
                                 : gs_bf16_to_float(gs_bf16_from_float((float)number));
    return kept != number && (kept == 0 || fabsf(kept) == 1);
}

static void see_argument(PyObject *value, void *context)
{
    arguments *seen = context;
    if (PyFloat_Check(value)) {
        if (gs_dtype_size(seen->dtype) == 2 && is_lost(PyFloat_AsDouble(value), seen->dtype))
            seen->lost = PyFloat_AsDouble(value);
    } else {
        uint64_t mark = flow_mark_of(&guarded, value);
        seen->mark = mark > seen->mark ? mark : seen->mark;
    }
}

/* Gives its index, or -1 if there is no room. */
static int record_once(const gs_call *call)
{
    for (int i = 0; i < recorded_count; i++) {
        if (recorded[i].site == call->site && recorded[i].detail == call->detail)
            return i;
    }
    if (recorded_count == MOST_GUARDS)
        return -1;
    gs_loop_call(call, GS_NONE, 0, 0);
    recorded[recorded_count] = *call;
    return recorded_count++;
}

void guards_follow(const op_call *op, PyObject *output)
{
    tensor_view view;
    if (!tensor_open_real(output, &view))
        return;
    arguments seen = {.dtype = view.layout.dtype};
    tensor_close(&view);
    flow_visit_arguments(op, see_argument, &seen);
    uint64_t reach = seen.lost ? REACH + 1 : seen.mark / MOST_GUARDS;
    int index = -1;
    if (reach > 0) {
        gs_call call = recorded[seen.mark % MOST_GUARDS];
        if (seen.lost) {
            call = gs_call_of(GS_CALL_LOST_GUARD, 0, seen.dtype == GS_F16 ? GS_IN_FP16 : GS_IN_BF16);
            call.guard.number = fabs(seen.lost) < 0.5 ? seen.lost : fabs(seen.lost) - 1;
            call.flags |= fabs(seen.lost) < 0.5 ? 0 : GS_BESIDE_ONE;
        }
        call.site = stack_user_site();
        call.detail = seen.lost ? call.site : call.detail;
        index = record_once(&call);
    }
    flow_set(&guarded, output, index >= 0 && reach > 1 ? (reach - 1) * MOST_GUARDS + (uint64_t)index : 0);
}

void guards_forget(void)
{
    recorded_count = 0;
    flow_clear(&guarded);
}
