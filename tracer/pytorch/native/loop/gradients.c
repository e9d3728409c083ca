#include "tracer/pytorch/native/loop/gradients.h"

#include "tracer/pytorch/native/loop/backward.h"
#include "tracer/pytorch/native/loop/common.h"
#include "tracer/pytorch/native/optimizers.h"

void gradients_record_zero(gs_call call, int meant_for)
{
    backward_forget_targets();
    uint32_t reached = grad_access.reached;
    if (meant_for != GS_NONE && !optimizer_in(meant_for)->has_working) {
        if (!(reached & (1u << meant_for)))
            gs_loop_before_zero(meant_for);
        optimizer_in(meant_for)->cleared = optimizer_in(meant_for)->present;
        grad_access_report_zero(meant_for, call.site, call.flags);
        reached &= ~(1u << meant_for);
        call.flags |= GS_SAME_CALL | GS_OVERLAP;
    }
    for (; reached; reached &= reached - 1) {
        grad_access_report_zero(__builtin_ctz(reached), call.site, call.flags);
        call.flags |= GS_SAME_CALL;
    }
}

static bool before_zero(handling *now)
{
    if (loop_is_inside_a_step || intercept_in_backward() || loop_library_is_busy())
        return false;
    PyObject *holder = vector_self(now->call);
    loop_open_announced(&now->work);
    int slot =
        PyObject_TypeCheck(holder, (PyTypeObject *)helper.optimizer_type) ? loop_slot_of(&now->work, holder) : GS_NONE;
    /* A library's optimizer holds master weights, not the model's. */
    now->kept = slot != GS_NONE && optimizer_in(slot)->is_managed ? GS_NONE : slot;
    now->mode = ACCESS_ZEROING;
    return true;
}

static void after_zero(handling *now)
{
    if (now->error || !intercept_may_record(now))
        return;
    int site = loop_user_site(&now->work);
    if (intercept_may_record(now))
        gradients_record_zero(gs_call_of(GS_CALL_ZERO, site, 0), (int)now->kept);
}

static void unscale(int slot, gs_call call, PyObject *scale, uint32_t flags)
{
    call.flags |= flags | (optimizer_in(slot)->has_fp16 ? GS_IN_FP16 : 0);
    gs_loop_unscale(slot, &call, loop_number(scale));
}

void gradients_record_unscale(gs_call call, int slot, PyObject *scale)
{
    if (slot == GS_NONE)
        return;
    bool failed = call.flags & GS_FAILED;
    if (!grad_access.any_tensor && failed)
        gs_loop_settle(slot);
    if (optimizer_in(slot)->hook_site && !failed)
        gs_loop_hooked(slot, optimizer_in(slot)->hook_site);
    unscale(slot, call, scale, 0);
    for (uint32_t others = failed ? 0 : grad_access.reached & ~(1u << slot); others; others &= others - 1)
        unscale(__builtin_ctz(others), call, scale, GS_SAME_CALL | GS_OVERLAP | loop_reach_of(__builtin_ctz(others)));
}

static bool is_in_clip; /* FSDP hands a model that is not sharded to torch's own clip */

static bool before_clip(handling *now)
{
    if (is_in_clip || loop_library_is_busy())
        return false;
    loop_open_announced(&now->work);
    now->mode = ACCESS_CHANGING;
    return is_in_clip = true;
}

static bool before_torchs_clip(handling *now)
{
    work *w = &now->work;
    for (Py_ssize_t i = 0; i < PyList_Size(helper.clips_see_a_shard); i++)
        now->kept |= work_is_true(w, work_call(w, work_item(w, helper.clips_see_a_shard, i), "()")) ? GS_OF_A_SHARD : 0;
    return before_clip(now);
}

static void record_clip(gs_call call, PyObject *threshold, PyObject *total)
{
    if (!grad_access.reached) {
        call.flags |= (grad_access.other_gradient ? 0 : GS_EMPTY) | (grad_access.any_tensor ? 0 : GS_NO_PARAMETERS);
        gs_loop_clip(GS_NONE, &call, loop_number(threshold), 0);
    }
    for (uint32_t reached = grad_access.reached; reached; reached &= reached - 1) {
        int slot = __builtin_ctz(reached);
        gs_call each = call;
        each.flags |= loop_reach_of(slot) | (grad_access.other_gradient ? GS_MIXED : 0);
        each.flags &= optimizer_in(slot)->sharded ? UINT32_MAX : ~(uint32_t)GS_OF_A_SHARD;
        gs_ticket threshold_ticket = loop_number(threshold);
        gs_loop_clip(slot, &each, threshold_ticket, optimizer_in(slot)->sharded ? 0 : loop_number(total));
        call.flags |= GS_SAME_CALL;
    }
}

static void after_clip(handling *now, PyObject *threshold_name, uint32_t flags)
{
    is_in_clip = false;
    if (!intercept_may_record(now))
        return;
    flags |= loop_error_says(now, "non-finite") ? GS_ON_NONFINITE : 0;
    PyObject *threshold = vector_argument(now->call, 1, threshold_name);
    if (threshold && !now->error && !PyFloat_Check(threshold) && !PyLong_Check(threshold))
        threshold = work_call(&now->work, helper.as_number, "(O)", threshold);
    gs_call call = loop_call(now, GS_CALL_CLIP, loop_user_site(&now->work), flags);
    if (intercept_may_record(now))
        record_clip(call, threshold, now->result);
}

static void after_clip_of_norm(handling *now)
{
    after_clip(now, attribute.max_norm, (uint32_t)now->kept);
}

static void after_clip_of_values(handling *now)
{
    after_clip(now, attribute.clip_value, GS_BY_VALUE);
}

const native_handler gradients_handlers[] = {
    {"Tracing zero_grad", GS_CALL_ZERO, HANDLER_OF_THE_LOOP, before_zero, after_zero},
    {"Tracing clip_grad_norm_", GS_CALL_CLIP, HANDLER_OF_THE_LOOP, before_torchs_clip, after_clip_of_norm},
    {"Tracing clip_grad_value_", GS_CALL_CLIP, HANDLER_OF_THE_LOOP, before_clip, after_clip_of_values},
    {"Tracing FSDP's clip", GS_CALL_CLIP, HANDLER_OF_THE_LOOP, before_clip, after_clip_of_norm},
    {0},
};
