#include "tracer/pytorch/native/optimizers.h"

#include "schemas/common/intern.h"
#include "tracer/pytorch/native/address_map.h"
#include "tracer/pytorch/native/batches.h"
#include "tracer/pytorch/native/limit.h"
#include "tracer/pytorch/native/parameter_list.h"
#include "tracer/pytorch/native/state_scan.h"
#include "tracer/runtime/recorder.h"

enum { LOOK_AHEAD = 4 }; /* parameters. After a pass through the model, none of what we keep is in the cache */

typedef struct {
    PyObject *reference; /* weak; NULL for a free slot */
    PyObject *working;   /* a list, or NULL */
    parameter_list own, copies;
    optimizer_facts facts;
    uint64_t before_backward;
} optimizer;

static optimizer optimizers[GS_MAX_OPTIMIZERS];
static int slots_used;
static address_map positions; /* in `known`, plus 1 */
static GS_ARRAY(parameter_facts) known;
static bool names_are_stale;
static bool reductions_are_open; /* the script has started collectives that may still be writing gradients */
uint32_t optimizers_await_fetch;
static uint32_t fetched; /* managed slots, in a backward pass */
static bool gradients_are_due;
static bridge_part finding = {"Finding the gradients that a library keeps", GS_NONE, false};
static bridge_part awaiting = {"Waiting for reductions of gradients", GS_NONE, false};
static bridge_part counting = {"Counting collectives", GS_NONE, false};

optimizer_facts *optimizer_in(int slot)
{
    return &optimizers[slot].facts;
}

int optimizers_slot_of(const PyObject *object)
{
    for (int slot = 0; slot < slots_used && object != Py_None; slot++) {
        PyObject *alive = optimizers[slot].reference ? PyObject_CallNoArgs(optimizers[slot].reference) : NULL;
        Py_XDECREF(alive);
        if (alive && alive == object)
            return slot;
    }
    return GS_NONE;
}

/* Loops go through the parameters in order, and fetch each gradient several times. */
parameter_facts *optimizers_find(const PyObject *address)
{
    static size_t last;
    if (last + 1 < known.count && known.items[last + 1].address == address)
        last++;
    else if (last >= known.count || known.items[last].address != address)
        last = (size_t)address_map_get(&positions, address) - 1;
    if (last < known.count && last + LOOK_AHEAD < known.count)
        __builtin_prefetch(&known.items[last + LOOK_AHEAD]);
    return last < known.count ? &known.items[last] : NULL;
}

PyObject *optimizers_parameter(int slot, size_t index, int *module)
{
    const parameter_list *own = &optimizers[slot].own;
    *module = index < own->objects.count ? own->details.items[index].module : 0;
    return index < own->objects.count ? own->objects.items[index] : NULL;
}

static void index_list(const parameter_list *list, int slot, bool is_master)
{
    for (size_t i = 0; i < list->objects.count; i++) {
        parameter_facts *facts = optimizers_find(list->objects.items[i]);
        if (!facts && (facts = GS_PUSH(known))) {
            *facts = (parameter_facts){.address = list->objects.items[i]};
            address_map_set(&positions, list->objects.items[i], known.count);
        }
        if (facts) {
            facts->owners |= optimizers[slot].facts.ignores_grad ? 0 : 1u << slot;
            facts->managers |= optimizers[slot].facts.is_managed ? 1u << slot : 0;
            facts->is_master |= is_master;
        }
    }
}

static void index_parameters(void)
{
    address_map_clear(&positions);
    known.count = 0;
    for (int slot = 0; slot < slots_used; slot++) {
        index_list(&optimizers[slot].own, slot, optimizers[slot].working != NULL);
        index_list(&optimizers[slot].copies, slot, false);
    }
}

static bool update_list(parameter_list *list, const object_list *objects, int slot, bool force)
{
    if (!force && parameter_list_holds(list, objects))
        return false;
    parameter_traits traits = parameter_list_fill(list, objects, slot);
    optimizer_facts *facts = &optimizers[slot].facts;
    facts->sharded = traits.sharded;
    facts->hooked = traits.hooked;
    facts->frozen = traits.frozen;
    facts->all_none = false;
    return true;
}

static void close_slot(int slot)
{
    optimizer *each = &optimizers[slot];
    Py_CLEAR(each->reference);
    Py_CLEAR(each->working);
    parameter_list_empty(&each->own);
    parameter_list_empty(&each->copies);
    each->facts = (optimizer_facts){0};
    gs_loop_close_optimizer(slot);
}

static bool refresh(int slot, bool force)
{
    static object_list objects;
    optimizer *each = &optimizers[slot];
    PyObject *alive = PyObject_CallNoArgs(each->reference);
    if (alive == Py_None) {
        Py_DECREF(alive);
        close_slot(slot);
        return true;
    }
    PyObject *groups = alive ? PyObject_GetAttr(alive, attribute.param_groups) : NULL;
    PyErr_Clear();
    objects.count = 0;
    for (Py_ssize_t i = 0; groups && PyList_Check(groups) && i < PyList_Size(groups); i++) {
        PyObject *group = PyList_GetItem(groups, i);
        parameter_list_gather(&objects, PyDict_Check(group) ? PyDict_GetItem(group, attribute.params) : NULL,
                              &each->own);
    }
    bool changed = update_list(&each->own, &objects, slot, force);
    objects.count = 0;
    parameter_list_gather(&objects, each->working, &each->copies);
    changed |= update_list(&each->copies, &objects, slot, force && each->working);
    each->facts.flat_masters =
        each->working && each->own.objects.count != each->copies.objects.count ? (int)each->own.objects.count : 0;
    Py_XDECREF(groups);
    Py_XDECREF(alive);
    return changed;
}

void optimizers_refresh(void)
{
    bool changed = false, force = names_are_stale;
    names_are_stale = false;
    for (int slot = 0; slot < slots_used; slot++)
        changed |= optimizers[slot].reference && refresh(slot, force);
    if (changed)
        index_parameters();
}

static parameter_list *holders_of_gradients(optimizer *each)
{
    return each->working && !each->facts.at_masters ? &each->copies : &each->own;
}

/* `kept` is None, or a list with a tensor or None for each parameter. */
static PyObject *gradient_of(const parameter_list *list, size_t index, PyObject *kept)
{
    if (kept == Py_None)
        return tensor_gradient(list->objects.items[index]);
    bool is_listed = kept && PyList_Check(kept) && (size_t)PyList_Size(kept) == list->objects.count;
    PyObject *gradient = is_listed ? PyList_GetItem(kept, (Py_ssize_t)index) : Py_None;
    return gradient == Py_None ? NULL : Py_NewRef(gradient);
}

typedef struct {
    PyObject *gradient; /* owned, or NULL */
    bool is_open;
    tensor_view view;
} opened_gradient;

static void open_gradient(const parameter_list *list, size_t index, PyObject *kept, opened_gradient *into)
{
    if (index + LOOK_AHEAD < list->objects.count) {
        __builtin_prefetch(list->objects.items[index + LOOK_AHEAD]);
        __builtin_prefetch(&list->details.items[index + LOOK_AHEAD]);
    }
    into->gradient = gradient_of(list, index, kept);
    into->is_open = into->gradient && tensor_open(into->gradient, &into->view);
    if (into->is_open)
        tensor_prefetch(&into->view);
}

static void probe_and_close(optimizer *of, parameter_list *list, size_t index, opened_gradient *opened)
{
    parameter *details = &list->details.items[index];
    tensor_view *view = &opened->view;
    gs_ticket ticket = 0;
    int tensor = 0;
    if (opened->is_open) {
        tensor = parameter_name(details, GS_ROLE_GRADIENT, view->layout.dtype);
        view->is_fresh = !gs_plan->audit && !of->facts.was_unreadable;
        ticket = tensor_probe(view, GS_PASS_FULL);
        of->facts.was_unreadable |= !ticket;
        of->facts.has_fp16 |= view->layout.dtype == GS_F16 && list == &of->own && !of->facts.is_managed;
        tensor_close(view);
    }
    of->facts.present += opened->gradient != NULL;
    gs_loop_gradient(tensor, ticket, opened->gradient != NULL, details->share);
    Py_XDECREF(opened->gradient);
}

/* Each gradient is opened while the one before it is still unread, so that its memory has time to arrive. */
static void probe_gradients(int slot)
{
    if (reductions_are_open)
        Py_XDECREF(bridge_call(&awaiting, helper.await_reductions, "()"));
    reductions_are_open = false;
    optimizers_refresh();
    optimizer *each = &optimizers[slot];
    parameter_list *list = holders_of_gradients(each);
    each->facts.present = 0;
    each->facts.has_fp16 = false;
    PyObject *kept =
        each->facts.is_managed ? bridge_call(&finding, helper.kept_gradients, "(i)", slot) : Py_NewRef(Py_None);
    opened_gradient opened[2];
    for (size_t i = 0; i <= list->objects.count; i++) {
        if (i < list->objects.count)
            open_gradient(list, i, kept, &opened[i % 2]);
        if (i > 0)
            probe_and_close(each, list, i - 1, &opened[(i - 1) % 2]);
    }
    if (each->facts.present == 0 && (!kept || (gradients_are_due && list->objects.count > 0)))
        gs_loop_gradient(0, 0, true, 1);
    gs_probe_launch(); /* while the views of a library's buffers are alive */
    Py_XDECREF(kept);
}

void optimizers_begin_managed(int slot)
{
    gradients_are_due = true;
    gs_loop_begin_managed(slot);
    gradients_are_due = false;
}

static void probe_weights(int slot, gs_gating gating)
{
    optimizers_refresh();
    parameter_list *list = optimizers[slot].working ? &optimizers[slot].copies : &optimizers[slot].own;
    for (size_t i = 0; i < list->objects.count; i++) {
        tensor_view view;
        if (!tensor_open(list->objects.items[i], &view))
            continue;
        view.gating = gating;
        if (limit_allows_state(&view, list->details.items[i].module, true))
            gs_loop_weight(parameter_name(&list->details.items[i], GS_ROLE_WEIGHT, view.layout.dtype),
                           tensor_probe(&view, GS_PASS_FULL));
        tensor_close(&view);
    }
}

int64_t optimizers_count_collectives(void)
{
    PyObject *group = PyObject_GetAttr(helper.process_groups, attribute._default_pg);
    Py_XDECREF(group);
    if (group == Py_None)
        return -1;
    PyErr_Clear();
    return bridge_integer(bridge_call(&counting, helper.collectives, "()"), -1);
}

const gs_front_end optimizers_front_end = {probe_gradients, probe_weights, state_scan_probe,
                                           optimizers_count_collectives, batches_save};

/* Changes whenever autograd writes a gradient. 0 if there is none. With `any`, the first one found is enough. */
static uint64_t gradient_signature(const parameter_list *list, bool any)
{
    uint64_t signature = 0;
    for (size_t i = 0; i < list->objects.count && !(any && signature); i++) {
        PyObject *gradient = tensor_gradient(list->objects.items[i]);
        if (gradient)
            signature =
                gs_hash_mix(gs_hash_mix(signature, (uintptr_t)gradient), (uint64_t)tensor_version(gradient)) | 1;
        Py_XDECREF(gradient);
    }
    return signature;
}

void optimizers_before_backward(void)
{
    optimizers_refresh();
    optimizers_await_fetch = fetched = 0;
    for (int slot = 0; slot < slots_used; slot++) {
        optimizer *each = &optimizers[slot];
        optimizers_await_fetch |= each->facts.is_managed ? 1u << slot : 0;
        if (each->facts.working_cleared && gradient_signature(&each->own, true) == 0) {
            gs_call call = gs_call_of(GS_CALL_ZERO, 0, GS_BY_HAND | GS_APPROXIMATE_LINE);
            gs_loop_zero(slot, &call);
        } else if (each->facts.working_cleared) {
            /* The masters are summing gradients that we cannot follow. */
            gs_call call = gs_call_of(GS_CALL_EDIT, 0, 0);
            call.detail = GS_EDIT_ASSIGNED;
            gs_loop_call(&call, slot, 0, 0);
        }
        each->facts.at_masters = each->facts.working_cleared = false;
        each->before_backward = each->facts.all_none ? 0 : gradient_signature(holders_of_gradients(each), false);
    }
}

void optimizers_see_fetch(const PyObject *address)
{
    const parameter_facts *facts = !bridge_busy ? optimizers_find(address) : NULL;
    fetched |= facts ? facts->managers : 0;
    optimizers_await_fetch &= ~fetched;
}

static bool has_weights_in(const optimizer *each, int module)
{
    for (size_t i = 0; i < each->own.objects.count; i++) {
        int own = each->own.details.items[i].module;
        if (!own || !module || gs_module(own)->model == gs_module(module)->model)
            return true;
    }
    return false;
}

uint32_t optimizers_after_backward(int last_module)
{
    uint32_t reached = fetched, sharded = 0;
    bool ran_a_sharded_model = false;
    optimizers_await_fetch = 0;
    optimizers_refresh();
    for (int slot = 0; slot < slots_used; slot++) {
        optimizer *each = &optimizers[slot];
        if (gradient_signature(holders_of_gradients(each), each->before_backward == 0) != each->before_backward)
            reached |= 1u << slot;
        if (each->facts.sharded && !each->facts.is_managed) {
            sharded |= 1u << slot;
            ran_a_sharded_model |= has_weights_in(each, last_module);
        }
    }
    if (reached == 0 && ran_a_sharded_model) /* FSDP keeps the gradients to itself until it is told to reduce them */
        reached = sharded;
    for (int slot = 0; slot < slots_used; slot++) {
        if (reached & (1u << slot)) {
            optimizers[slot].facts.cleared = 0;
            optimizers[slot].facts.all_none = false;
        }
    }
    return reached;
}

static PyObject *py_open_optimizer(PyObject *self, PyObject *args)
{
    PyObject *reference;
    int is_managed = 0, ignores_grad = 0;
    if (!PyArg_ParseTuple(args, "O|pp", &reference, &is_managed, &ignores_grad))
        return NULL;
    optimizers_refresh();
    int slot = gs_loop_open_optimizer();
    if (slot != GS_NONE) {
        optimizers[slot].reference = Py_NewRef(reference);
        optimizers[slot].facts = (optimizer_facts){.is_managed = is_managed, .ignores_grad = ignores_grad};
        slots_used = slot < slots_used ? slots_used : slot + 1;
        if (is_managed)
            gs_loop_manage(slot);
        else /* a manager is asked for its shares by its slot, which the caller has yet to learn */
            optimizers_refresh();
    }
    return PyLong_FromLong(slot);
}

static PyObject *py_close_optimizer(PyObject *self, PyObject *number)
{
    long long slot = bridge_integer(Py_NewRef(number), GS_NONE);
    if (slot >= 0 && slot < slots_used && optimizers[slot].reference) {
        close_slot((int)slot);
        index_parameters();
    }
    Py_RETURN_NONE;
}

static PyObject *py_set_working_copies(PyObject *self, PyObject *args)
{
    unsigned char slot;
    PyObject *copies;
    if (!PyArg_ParseTuple(args, "bO!", &slot, &PyList_Type, &copies))
        return NULL;
    if (slot < slots_used && !optimizers[slot].working) {
        optimizers[slot].working = Py_NewRef(copies);
        optimizers[slot].facts.has_working = true;
    }
    Py_RETURN_NONE;
}

static PyObject *py_describe_again(PyObject *self, PyObject *unused)
{
    names_are_stale = true;
    Py_RETURN_NONE;
}

static PyObject *py_expect_reductions(PyObject *self, PyObject *unused)
{
    reductions_are_open = true;
    Py_RETURN_NONE;
}

PyMethodDef optimizers_functions[] = {
    {"expect_reductions", py_expect_reductions, METH_NOARGS, NULL},
    {"open_optimizer", py_open_optimizer, METH_VARARGS, NULL},
    {"close_optimizer", py_close_optimizer, METH_O, NULL},
    {"set_working_copies", py_set_working_copies, METH_VARARGS, NULL},
    {"describe_again", py_describe_again, METH_NOARGS, NULL},
    {0},
};
