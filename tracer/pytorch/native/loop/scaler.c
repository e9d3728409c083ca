#include "tracer/pytorch/native/loop/scaler.h"

#include "tracer/pytorch/native/loop/common.h"
#include "tracer/pytorch/native/loop/gradients.h"
#include "tracer/pytorch/native/loop/loss_graph.h"
#include "tracer/pytorch/native/loop/steps.h"
#include "tracer/pytorch/native/stack.h"

static uint64_t open_methods; /* by kind. An override and the super() call in it are one call */

static struct {
    PyObject *reference; /* weak */
    int id;
} latest;

void scaler_forget(void)
{
    Py_CLEAR(latest.reference);
}

static int id_of(handling *now)
{
    work *w = &now->work;
    PyObject *scaler = vector_self(now->call);
    if (latest.reference && work_hold(w, PyObject_CallNoArgs(latest.reference)) == scaler)
        return latest.id;
    int id = (int)work_integer(w, work_call(w, helper.id_of_scaler, "(O)", scaler));
    scaler_forget();
    latest.reference = work_failed(w) ? NULL : Py_XNewRef(work_hold(w, PyWeakref_NewRef(scaler, NULL)));
    return latest.id = id;
}

static PyObject *scale_of(handling *now)
{
    PyObject *scaler = vector_self(now->call), *scale = work_get(&now->work, scaler, attribute._scale);
    return scale == Py_None ? work_get(&now->work, scaler, attribute._init_scale) : scale;
}

static bool open_method(handling *now, gs_call_kind kind)
{
    if ((open_methods & GS_KIND_BIT(kind)) || loop_library_is_busy() ||
        !work_is_true(&now->work, work_find(&now->work, vector_self(now->call), attribute._enabled, NULL)))
        return false;
    open_methods |= GS_KIND_BIT(kind);
    return true;
}

static bool close_method(handling *now, gs_call_kind kind)
{
    open_methods &= ~GS_KIND_BIT(kind);
    return intercept_may_record(now);
}

static gs_call call_at(handling *now, gs_call_kind kind, int site, uint32_t flags)
{
    if (now->error && work_call(&now->work, helper.is_refusal, "(O)", now->error) == Py_False)
        flags |= GS_CUT_SHORT;
    gs_call call = loop_call(now, kind, site, flags);
    call.scaler = id_of(now);
    return call;
}

static gs_call call_of(handling *now, gs_call_kind kind, uint32_t flags)
{
    return call_at(now, kind, loop_user_site(&now->work), flags);
}

static bool before_scale(handling *now)
{
    return open_method(now, GS_CALL_SCALE);
}

static void after_scale(handling *now)
{
    work *w = &now->work;
    if (!close_method(now, GS_CALL_SCALE) || now->error)
        return;
    bool is_direct = work_hold(w, stack_called_directly(0)) == Py_True;
    gs_call call = call_of(now, GS_CALL_SCALE, is_direct ? GS_DIRECT : 0);
    PyObject *scale = work_get(w, vector_self(now->call), attribute._scale);
    PyObject *given = vector_argument(now->call, 1, attribute.outputs), *scaled = now->result;
    if (work_failed(w))
        return;
    if (!PyList_Check(scaled) && !PyTuple_Check(scaled)) {
        loss_graph_scale(w, &call, scale, given, scaled);
        return;
    }
    PyObject *pairs = work_call(w, helper.pair_up, "(OO)", or_none(given), scaled);
    for (Py_ssize_t i = 0; pairs && i < PyList_Size(pairs); i++) {
        PyObject *pair = PyList_GetItem(pairs, i);
        loss_graph_scale(w, &call, scale, PyTuple_GetItem(pair, 0), PyTuple_GetItem(pair, 1));
    }
}

static int slot_of_argument(handling *now)
{
    return loop_slot_of(&now->work, vector_argument(now->call, 1, attribute.optimizer));
}

static bool before_unscale(handling *now)
{
    if (!open_method(now, GS_CALL_UNSCALE))
        return false;
    now->kept = slot_of_argument(now); /* so that its gradients are known when the call fetches them */
    now->mode = ACCESS_CHANGING;
    return true;
}

static void after_unscale(handling *now)
{
    if (!close_method(now, GS_CALL_UNSCALE))
        return;
    gs_call call = call_of(now, GS_CALL_UNSCALE, steps_guard.is_open ? GS_IN_SCALER : 0);
    PyObject *scale = scale_of(now);
    if (intercept_may_record(now))
        gradients_record_unscale(call, (int)now->kept, scale);
}

static bool before_step(handling *now)
{
    if (!open_method(now, GS_CALL_SCALER_STEP))
        return false;
    bool has_closure =
        vector_keyword(now->call, attribute.closure) ||
        (vector_positional(now->call) > 2 && intercept_pass_on(now, helper.starts_with_closure) == Py_True);
    bool handles_it = has_closure && intercept_pass_on(now, helper.has_torchs_step) == Py_False;
    gs_call call = call_of(now, GS_CALL_SCALER_STEP, has_closure && !handles_it ? GS_WITH_CLOSURE : 0);
    steps_guard = (step_guard){true,         call.scaler,
                               call.site,    slot_of_argument(now),
                               .stepped = 0, .closure_scaler = handles_it ? vector_self(now->call) : NULL};
    now->kept = call.flags;
    if (intercept_may_record(now))
        gs_loop_call(&call, steps_guard.slot, 0, 0);
    return true;
}

static void after_step(handling *now)
{
    step_guard guard = steps_guard;
    steps_guard.is_open = false;
    if (!close_method(now, GS_CALL_SCALER_STEP))
        return;
    if (now->error) {
        gs_call refused = call_at(now, GS_CALL_SCALER_STEP, guard.site, (uint32_t)now->kept);
        if (intercept_may_record(now))
            gs_loop_call(&refused, guard.slot, 0, 0);
    } else if (guard.slot != GS_NONE && !(guard.stepped & (1u << guard.slot))) {
        work_call(&now->work, helper.record_unseen_step, "(OOiii)", vector_self(now->call),
                  or_none(vector_argument(now->call, 1, attribute.optimizer)), guard.slot, guard.site, guard.scaler);
    }
}

void scaler_record_update(const gs_call *call, gs_ticket scale_before, PyObject *scale_after)
{
    gs_loop_call(call, GS_NONE, scale_before, loop_number(scale_after));
    loss_graph_end_update();
}

static bool before_update(handling *now)
{
    if (!open_method(now, GS_CALL_UPDATE))
        return false;
    id_of(now); /* one that is new here is announced with the state that it came with */
    now->kept = (long long)loop_number(scale_of(now));
    gs_probe_launch();
    return true;
}

static void after_update(handling *now)
{
    if (!close_method(now, GS_CALL_UPDATE))
        return;
    gs_call call =
        call_of(now, GS_CALL_UPDATE, unless_none(vector_argument(now->call, 1, attribute.new_scale)) ? GS_SET : 0);
    PyObject *scale = scale_of(now);
    if (intercept_may_record(now))
        scaler_record_update(&call, (gs_ticket)now->kept, scale);
}

const native_handler scaler_handlers[] = {
    {"Tracing scaler.scale", GS_CALL_SCALE, HANDLER_BESIDE_THE_LOOP, before_scale, after_scale},
    {"Tracing scaler.unscale_", GS_CALL_UNSCALE, HANDLER_OF_THE_LOOP, before_unscale, after_unscale},
    {"Tracing scaler.step", GS_CALL_SCALER_STEP, HANDLER_OF_THE_LOOP, before_step, after_step},
    {"Tracing scaler.update", GS_CALL_UPDATE, HANDLER_OF_THE_LOOP, before_update, after_update},
    {0},
};
