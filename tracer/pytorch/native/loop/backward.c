#include "tracer/pytorch/native/loop/backward.h"

#include "tracer/pytorch/native/cut_layers.h"
#include "tracer/pytorch/native/layers.h"
#include "tracer/pytorch/native/loop/common.h"
#include "tracer/pytorch/native/loop/loss_graph.h"
#include "tracer/pytorch/native/optimizers.h"
#include "tracer/pytorch/native/stack.h"
#include "tracer/pytorch/native/values.h"

enum { MOST_LOSSES_OF_A_BATCH = 255 };

static struct {
    bool seen;          /* otherwise only audits look */
    tensor_memory last; /* the targets of the update's last pass */
    int repeats;
    bool is_new_pass;
} shared_target;

static bool was_retained, has_backward_hooks, step_has_made_a_pass;

void backward_begin_step(void)
{
    step_has_made_a_pass = false;
}

void backward_forget_targets(void)
{
    tensor_forget(&shared_target.last);
}

static bool is_counting_repeats(void)
{
    return (gs_plan->audit || shared_target.seen) && shared_target.is_new_pass;
}

/* The first term that has targets speaks for the pass. */
static void count_repeats(PyObject *target)
{
    if (!is_counting_repeats() || !target)
        return;
    bool same = tensor_recurs(&shared_target.last, target);
    shared_target.seen |= same;
    shared_target.repeats = same ? shared_target.repeats % MOST_LOSSES_OF_A_BATCH + 1 : 0;
    shared_target.is_new_pass = false;
}

/* An argument that is one value, or a list or tuple of them, as a tuple. */
static PyObject *values_of(handling *now, Py_ssize_t position, PyObject *name)
{
    PyObject *given = or_none(vector_argument(now->call, position, name));
    bool are_several = PyTuple_CheckExact(given) || PyList_CheckExact(given);
    return work_hold(&now->work, are_several ? PySequence_Tuple(given) : PyTuple_Pack(1, given));
}

/* Those that are tensors, as a list. */
static PyObject *roots_of(handling *now)
{
    PyObject *given = values_of(now, 0, attribute.tensors), *roots = work_hold(&now->work, PyList_New(0));
    for (Py_ssize_t i = 0; given && roots && i < PyTuple_Size(given); i++) {
        if (tensor_check(PyTuple_GetItem(given, i)) && PyList_Append(roots, PyTuple_GetItem(given, i)) < 0)
            roots = work_hold(&now->work, NULL);
    }
    return roots;
}

static bool is_of_losses(handling *now)
{
    PyObject *gradients = values_of(now, 1, attribute.grad_tensors);
    for (Py_ssize_t i = 0; gradients && i < PyTuple_Size(gradients); i++) {
        if (PyTuple_GetItem(gradients, i) != Py_None)
            return false;
    }
    return true;
}

static bool has_noted_nodes(void)
{
    return PyDict_Size(helper.noted_nodes) > 0;
}

static void watch_nodes(handling *now, PyObject *roots)
{
    if (has_noted_nodes())
        intercept_nest(now, work_call(&now->work, helper.watch_backward, "(O)", roots));
}

static void examine(work *w, PyObject *root)
{
    Py_ssize_t claimants = PyList_Size(helper.claimants);
    if (claimants > 0)
        work_call(w, work_item(w, helper.claimants, claimants - 1), "(O)", root);
    count_repeats(loss_graph_examine(w, root, is_counting_repeats()));
}

/* The arguments begin as those of autograd.backward. */
static bool before(handling *now)
{
    work *w = &now->work;
    PyObject *roots = roots_of(now);
    now->mode = ACCESS_IGNORED;
    if (intercept_in_backward()) { /* a reentrant checkpoint; or the same call, passed on by a __torch_function__ */
        if (bridge_in_backward_pass())
            watch_nodes(now, roots);
        return false;
    }
    if (loop_has_errands) {
        loop_has_errands = false; /* another thread may ask anew meanwhile */
        bool has_more = work_call(w, helper.before_backward, "(O)", roots) != Py_False;
        loop_has_errands |= has_more;
    }
    if (work_failed(w))
        return false;
    optimizers_before_backward();
    gs_loop_before_backward();
    gs_loss_begin();
    shared_target.is_new_pass = true;
    for (Py_ssize_t i = 0, losses = is_of_losses(now) ? PyList_Size(roots) : 0; i < losses; i++)
        examine(w, PyList_GetItem(roots, i));
    now->kept = optimizers_count_collectives();
    watch_nodes(now, roots);
    return true;
}

static PyObject *loss_of(handling *now)
{
    work *w = &now->work;
    if (PyDict_Size(helper.managers) > 0 && !is_of_losses(now)) /* the output of a pipeline's stage */
        return NULL;
    PyObject *roots = roots_of(now);
    if (!roots || PyList_Size(roots) != 1)
        return work_call(w, helper.sum_of_losses, "(O)", roots);
    PyObject *root = PyList_GetItem(roots, 0);
    return work_integer(w, work_method(w, root, attribute.numel)) == 1 ? root : NULL;
}

static void record(handling *now, bool has_value)
{
    work *w = &now->work;
    if (!intercept_may_record(now))
        return;
    if (has_noted_nodes())
        work_call(w, helper.end_watched_pass, "()");
    uint32_t flags = (has_backward_hooks ? GS_OPAQUE : 0) | (was_retained ? GS_SAME_BATCH : 0);
    flags |= loop_is_inside_a_step && step_has_made_a_pass ? GS_AGAIN_IN_STEP : 0;
    step_has_made_a_pass = loop_is_inside_a_step;
    flags |= now->kept != optimizers_count_collectives() ? GS_SYNCED : 0;
    flags |= loop_error_says(now, "returned nan values") ? GS_ON_NONFINITE : 0;
    was_retained = work_is_true(w, vector_argument(now->call, 2, attribute.retain_graph));
    gs_backward pass = {.call = loop_call(now, GS_CALL_BACKWARD, loop_user_site(w), flags),
                        .repeats = shared_target.is_new_pass ? 0 : shared_target.repeats};
    if (!pass.call.detail && !work_failed(w))
        pass.call.detail = (int)work_integer(w, work_hold(w, stack_hash()));
    PyObject *loss = or_none(has_value ? loss_of(now) : NULL);
    if (work_failed(w))
        return;
    pass.call.module = layers_head();
    pass.reached = optimizers_after_backward(pass.call.module);
    for (uint32_t slots = pass.reached; slots; slots &= slots - 1)
        pass.by_hooks |= optimizer_in(__builtin_ctz(slots))->frozen ? slots & -slots : 0;
    pass.root = values_of_root(loss);
    cut_layers_see_loss(loss);
    grad_access_new_pass();
    gs_loop_backward(&pass);
}

static void after(handling *now)
{
    record(now, true);
}

/* Megatron calls autograd's engine itself, on an output whose memory it has freed. */
static void after_without_value(handling *now)
{
    record(now, false);
}

const native_handler backward_handlers[] = {
    {"Tracing backward passes", GS_CALL_BACKWARD, HANDLER_OF_THE_LOOP, before, after},
    {"Tracing Megatron's backward passes", GS_CALL_BACKWARD, HANDLER_OF_THE_LOOP, before, after_without_value},
    {0},
};

/* From now on, the script may use a pass without touching any `.grad`. */
static PyObject *py_expect_backward_hooks(PyObject *self, PyObject *unused)
{
    has_backward_hooks = true;
    Py_RETURN_NONE;
}

PyMethodDef backward_functions[] = {
    {"expect_backward_hooks", py_expect_backward_hooks, METH_NOARGS, NULL},
    {0},
};
