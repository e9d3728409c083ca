#include "tracer/pytorch/native/loop/steps.h"

#include "tracer/pytorch/native/cut_layers.h"
#include "tracer/pytorch/native/loop/backward.h"
#include "tracer/pytorch/native/loop/common.h"
#include "tracer/pytorch/native/loop/gradients.h"
#include "tracer/pytorch/native/op_hooks.h"
#include "tracer/pytorch/native/optimizers.h"
#include "tracer/pytorch/native/precision/precision.h"

/* A wrapper's step calls that of what it wraps, and an override that of its base. */
typedef struct {
    int slot;
    gs_step_guard guard;
    uint64_t touches; /* of `.grad`, as it began */
    bool was_inside_a_step, is_done_by_inner;
} open_step;

static const uint64_t TOUCHED = UINT64_MAX;

static GS_ARRAY(open_step) open_steps;
static long long count;
step_guard steps_guard;

long long steps_count(void)
{
    return count;
}

void steps_record(gs_call call, int slot, PyObject *found_inf, PyObject *learning_rate, PyObject *own_scale)
{
    optimizer_facts *optimizer = optimizer_in(slot);
    gs_step step = {.call = call, .sharded = optimizer->sharded};
    step.call.flags |=
        (optimizer->has_fp16 ? GS_IN_FP16 : 0) | (optimizer->hooked && !optimizer->is_managed ? GS_HOOKED : 0) |
        (optimizer->frozen ? GS_FROZEN : 0) | (optimizer->all_none && !optimizer->is_managed ? GS_EMPTY : 0);
    step.found_inf = loop_number(found_inf);
    step.learning_rate = loop_number(learning_rate);
    step.own_scale = loop_number(own_scale);
    cut_layers_see_step(slot);
    precision_see_step();
    op_hooks_see_step();
    gs_loop_step(slot, &step);
    count++;
    backward_forget_targets();
    optimizer->at_masters = false;
    if (optimizer->working_cleared) {
        optimizer->working_cleared = false;
        grad_access_report_zero(slot, 0, GS_BY_HAND | GS_APPROXIMATE_LINE);
    }
}

static open_step *innermost_step_of(int slot)
{
    for (size_t i = open_steps.count; i-- > 0;) {
        if (open_steps.items[i].slot == slot)
            return &open_steps.items[i];
    }
    return NULL;
}

static bool is_stray(work *w, int slot)
{
    bool has_library = false;
    for (Py_ssize_t i = 0; i < PyTuple_Size(helper.managing_packages); i++)
        has_library |= PyDict_GetItem(PyImport_GetModuleDict(), PyTuple_GetItem(helper.managing_packages, i)) != NULL;
    return has_library && work_call(w, helper.is_stray_step, "(i)", slot) == Py_True;
}

static gs_step_guard guard_of(handling *now)
{
    if (!steps_guard.is_open || vector_keyword(now->call, attribute.grad_scaler))
        return GS_STEP_UNGUARDED;
    return work_own(&now->work, vector_self(now->call), attribute.found_inf) ? GS_STEP_FUSED : GS_STEP_CHECKED;
}

static bool before_step(handling *now)
{
    work *w = &now->work;
    if (loop_library_is_busy()) {
        intercept_nest(now, intercept_pass_on(now, helper.inner_step));
        return false;
    }
    int slot = loop_slot_of(w, vector_self(now->call));
    if (is_stray(w, slot))
        return false;
    if (intercept_in_backward()) {
        gs_note("An optimizer steps inside the backward pass, which cannot be traced.");
        gs_loop_go_blind(GS_CALL_BLIND);
    }
    if (slot == GS_NONE || intercept_in_backward())
        return false;
    const open_step *outer = innermost_step_of(slot);
    int site_of_edit = outer && outer->touches != grad_access_total ? loop_user_site(w) : 0;
    gs_step_guard guard = guard_of(now);
    open_step *step = work_failed(w) ? NULL : GS_PUSH(open_steps);
    if (!step)
        return false;
    if (site_of_edit)
        gs_loop_edited(slot, site_of_edit, GS_APPROXIMATE_LINE, false);
    gs_loop_before_step(slot, guard);
    *step = (open_step){slot, guard, grad_access_total, .was_inside_a_step = loop_is_inside_a_step};
    loop_is_inside_a_step = true;
    backward_begin_step();
    now->mode = ACCESS_IGNORED;
    PyObject *closure = vector_argument(now->call, 1, attribute.closure);
    if (closure && PyCallable_Check(closure))
        intercept_nest(now, intercept_pass_on(now, helper.follow_closure));
    return true;
}

/* What may divide the gradients in a step that is not torch's own, and the library whose optimizer it is. */
typedef struct {
    uint32_t flags;
    PyObject *own_scale;
    int library;
} step_facts;

static step_facts describe(handling *now)
{
    static PyObject *plain_type, *plain_step; /* the latest of torch's own, of which there is nothing to say */
    work *w = &now->work;
    PyObject *type = (PyObject *)Py_TYPE(vector_self(now->call)), *step = work_get(w, type, attribute.step);
    if (type == plain_type && step == plain_step)
        return (step_facts){0};
    PyObject *answer = intercept_pass_on(now, helper.describe_step);
    if (answer != Py_None) {
        return (step_facts){(uint32_t)work_integer(w, work_item(w, answer, 0)), work_item(w, answer, 1),
                            (int)work_integer(w, work_item(w, answer, 2))};
    }
    work_hold(w, plain_type ? plain_type : Py_NewRef(Py_None));
    work_hold(w, plain_step ? plain_step : Py_NewRef(Py_None));
    plain_type = Py_NewRef(type);
    plain_step = Py_NewRef(step);
    return (step_facts){0};
}

/* Even a disabled region keeps autocast's cache of weights. */
static bool is_in_autocast_region(work *w)
{
    if (work_failed(w) || !work_hold(w, PyObject_CallNoArgs(helper.enter_autocast)))
        return false;
    return work_integer(w, work_hold(w, PyObject_CallNoArgs(helper.leave_autocast))) > 0;
}

static void record(handling *now, int slot, step_facts facts)
{
    work *w = &now->work;
    PyObject *optimizer = vector_self(now->call);
    optimizer_facts *known = optimizer_in(slot);
    bool is_guarded = steps_guard.is_open;
    gs_call call = loop_call(now, GS_CALL_STEP, is_guarded ? steps_guard.site : loop_user_site(w),
                             facts.flags | (is_guarded ? GS_IN_SCALER : 0));
    call.scaler = is_guarded ? steps_guard.scaler : GS_NONE;
    call.detail = call.detail ? call.detail : known->stood_in_by ? known->stood_in_by : facts.library;
    known->stood_in_by = 0;
    steps_guard.stepped |= 1u << slot;

    PyObject *grad_scale = unless_none(work_own(w, optimizer, attribute.grad_scale));
    if (grad_scale && !now->error) {
        gs_call unscale = gs_call_of(GS_CALL_UNSCALE, call.site, GS_IN_SCALER);
        unscale.scaler = call.scaler;
        gradients_record_unscale(unscale, slot, grad_scale);
    }
    bool is_in_region = is_in_autocast_region(w);
    bool has_fewer = known->present > 0 && known->present < known->fewest_present;
    bool keeps_some = known->was_partly_cleared && !known->has_kept_some;
    known->has_kept_some |= keeps_some;
    if (loop_has_errands || is_in_region || has_fewer || keeps_some || !known->has_stepped)
        work_call(w, helper.see_step, "(Oiiii)", optimizer, slot, !known->has_stepped, has_fewer || keeps_some,
                  is_in_region);
    if (has_fewer || known->fewest_present == 0)
        known->fewest_present = known->present;
    known->has_stepped = true;
    PyObject *found_inf = is_guarded && steps_guard.closure_scaler
                              ? work_call(w, helper.flag_of_inf, "(OO)", steps_guard.closure_scaler, optimizer)
                              : work_own(w, optimizer, attribute.found_inf);
    PyObject *group = work_item(w, work_get(w, optimizer, attribute.param_groups), 0);
    PyObject *rate = group ? work_hold(w, PyObject_CallMethodObjArgs(group, attribute.get, attribute.lr, NULL)) : NULL;
    gs_call no_rate = gs_call_of(GS_CALL_NO_RATE, 0, 0);
    if (rate && PyFloat_Check(rate) && PyFloat_AsDouble(rate) == 0 &&
        work_call(w, helper.is_scheduled_to_zero, "(O)", optimizer) == Py_True)
        gs_loop_call(&no_rate, slot, 0, 0);
    if (!work_failed(w))
        steps_record(call, slot, found_inf, rate, facts.own_scale);
}

static void after_step(handling *now)
{
    open_step step = open_steps.items[--open_steps.count], *outer = innermost_step_of(step.slot);
    loop_is_inside_a_step = step.was_inside_a_step;
    if (outer)
        outer->is_done_by_inner = true;
    if (step.is_done_by_inner || !intercept_may_record(now))
        return;
    bool touched = step.touches != grad_access_total;
    step_facts facts = describe(now);
    /* A wrapper that has only counted a microbatch has looked at no gradient. */
    if (touched || !(facts.flags & GS_OWN_STEP))
        record(now, step.slot, facts);
}

static bool before_closure(handling *now)
{
    if (open_steps.count == 0)
        return false;
    const open_step *step = &open_steps.items[open_steps.count - 1];
    gs_call used = gs_call_of(GS_CALL_CLOSURE, 0, 0);
    if (step->touches != grad_access_total)
        gs_loop_call(&used, step->slot, 0, 0);
    now->kept = loop_is_inside_a_step;
    loop_is_inside_a_step = false;
    now->mode = ACCESS_BY_HAND;
    return true;
}

static void after_closure(handling *now)
{
    open_step *step = &open_steps.items[open_steps.count - 1];
    gs_call used = gs_call_of(GS_CALL_CLOSURE, 0, 0);
    loop_is_inside_a_step = now->kept;
    step->touches = TOUCHED;
    if (now->error || !intercept_may_record(now))
        return;
    gs_loop_before_step(step->slot, step->guard);
    gs_loop_call(&used, step->slot, 0, 0);
}

const native_handler steps_handlers[] = {
    {"Tracing optimizer.step", GS_CALL_STEP, HANDLER_OF_THE_LOOP, before_step, after_step},
    {"Tracing closures", GS_CALL_CLOSURE, HANDLER_OF_THE_LOOP, before_closure, after_closure},
    {0},
};
