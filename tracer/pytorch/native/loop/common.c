#include "tracer/pytorch/native/loop/common.h"

#include "tracer/pytorch/native/optimizers.h"
#include "tracer/pytorch/native/stack.h"
#include "tracer/pytorch/native/tensor.h"

bool loop_has_errands, loop_is_inside_a_step;

gs_call loop_call(handling *now, gs_call_kind kind, int site, uint32_t flags)
{
    gs_call call = gs_call_of(kind, site, flags | (now->error ? GS_FAILED : 0));
    if (now->error)
        call.detail = (int)work_integer(&now->work, work_call(&now->work, helper.name_error, "(O)", now->error));
    return call;
}

bool loop_error_says(handling *now, const char *words)
{
    return now->error && work_call(&now->work, helper.error_says, "(Os)", now->error, words) == Py_True;
}

gs_ticket loop_number(PyObject *value)
{
    return unless_none(value) ? tensor_probe_object(value, GS_PASS_PEAK) : 0;
}

int loop_user_site(work *w)
{
    return work_failed(w) ? 0 : (int)work_integer(w, work_hold(w, stack_find_user_site()));
}

void loop_open_announced(work *w)
{
    if (loop_has_errands)
        work_call(w, helper.open_announced, "()");
}

int loop_slot_of(work *w, PyObject *optimizer)
{
    loop_open_announced(w);
    int slot = optimizers_slot_of(optimizer);
    if (slot == GS_NONE)
        slot = (int)work_integer(w, work_call(w, helper.slot_of, "(O)", or_none(optimizer)));
    return work_failed(w) ? GS_NONE : slot;
}

bool loop_library_is_busy(void)
{
    return PyList_Size(helper.library_business) > 0;
}

uint32_t loop_reach_of(int slot)
{
    return grad_access.counts[slot] < optimizer_in(slot)->present ? GS_PARTIAL : 0;
}
