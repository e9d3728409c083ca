#include "tracer/pytorch/native/touches.h"

#include "tracer/pytorch/native/capture.h"
#include "tracer/pytorch/native/layers.h"
#include "tracer/pytorch/native/optimizers.h"
#include "tracer/runtime/plan.h"
#include "tracer/runtime/session.h"

#include <string.h>

enum { KNOWN_PLACES = 16 };

typedef struct {
    const void *code;
    long long instruction;
} place;

touch_mode touches_mode;
touch_window touches;
uint64_t touches_total;

static PyObject *original;
static descrgetfunc get_original;
static descrsetfunc set_original;
static bridge_part part = {"Finding the lines of edits by hand", GS_NONE, false};

static uint64_t window = 1, passes = 1;
static place places[KNOWN_PLACES]; /* that have touched a gradient in this window */
static int place_count;

PyObject *touches_peek(PyObject *tensor)
{
    PyObject *gradient = get_original(original, tensor, (PyObject *)Py_TYPE(tensor));
    if (!gradient)
        PyErr_Clear();
    else if (gradient == Py_None)
        Py_CLEAR(gradient);
    return gradient;
}

static void note_place(bool assigning)
{
    PyFrameObject *frame = PyEval_GetFrame();
    if (!frame || place_count == KNOWN_PLACES)
        return;
    PyCodeObject *code = PyFrame_GetCode(frame);
    place here = {code, bridge_integer(PyObject_GetAttr((PyObject *)frame, attribute.f_lasti), 0)};
    Py_DECREF(code);
    for (int i = 0; i < place_count; i++) {
        if (places[i].code == here.code && places[i].instruction == here.instruction)
            return;
    }
    places[place_count++] = here;
    Py_XDECREF(bridge_call(&part, helper.touched, "(iii)", assigning, !layers_running(), gs_plan.rough_edits));
}

static void first_touch(int slot, bool clearing)
{
    if (clearing)
        gs_loop_before_zero(slot);
    else
        gs_loop_settle(slot);
}

/* Before the touch takes effect. `value` is what is being assigned, or NULL for a read. */
static void note_parameter(const PyObject *tensor, bool had_gradient, const PyObject *value)
{
    bool emptying = value == Py_None, clearing = emptying || touches_mode == TOUCHES_ZEROING;
    parameter_facts facts = *optimizers_find(tensor);
    if (facts.is_master && clearing)
        return;
    for (uint32_t fresh = facts.owners & ~touches.reached; fresh; fresh &= fresh - 1)
        first_touch(__builtin_ctz(fresh), clearing);
    touches.reached |= facts.owners;
    touches.assigned |= value && !emptying ? facts.owners : 0;

    for (uint32_t owners = facts.owners; owners; owners &= owners - 1) {
        int slot = __builtin_ctz(owners);
        optimizer_facts *optimizer = optimizer_in(slot);
        touches.counts[slot] += had_gradient && facts.touched_in != window;
        touches.emptied[slot] += had_gradient && emptying;
        optimizer->cleared += had_gradient && clearing && facts.cleared_in != passes;
        optimizer->all_none &= emptying || !value;
        optimizer->at_masters |= facts.is_master;
    }
    parameter_facts *kept = optimizers_find(tensor); /* probing may have rebuilt the index */
    if (kept && had_gradient) {
        kept->touched_in = window;
        kept->cleared_in = clearing ? passes : kept->cleared_in;
    }
}

static void note(const PyObject *tensor, bool had_gradient, const PyObject *value)
{
    touches.any_tensor = true;
    if ((!had_gradient && (!value || value == Py_None)) || PyThread_get_thread_ident() != bridge_owner)
        return;
    touch_mode mode = touches_mode;
    const parameter_facts *facts = optimizers_find(tensor);
    bool shielded = mode == TOUCHES_BY_HAND || (facts && (facts->owners & ~touches.reached));
    if (shielded && !touches.reached)
        bridge_check_modes();
    bridge_shield shield = shielded ? bridge_raise_shield() : (bridge_shield){0};
    if (facts)
        note_parameter(tensor, had_gradient, value);
    else
        touches.other_gradient |= !value;
    if (mode == TOUCHES_BY_HAND && (facts || !value)) {
        touches_mode = TOUCHES_IGNORED;
        note_place(value != NULL);
        touches_mode = mode;
    }
    bridge_lower_shield(shield);
}

static PyObject *get_grad(PyObject *tensor, void *unused)
{
    touches_total++;
    PyObject *gradient = get_original(original, tensor, (PyObject *)Py_TYPE(tensor));
    if (!gradient || touches_mode == TOUCHES_IGNORED || !gs_tracing || capture_is_on)
        return gradient;
    if (touches_mode != TOUCHES_BY_HAND && tensor == touches.last_fetched)
        return gradient;
    touches.last_fetched = tensor;
    touches.last_had_gradient = gradient != Py_None;
    note(tensor, gradient != Py_None, NULL);
    return bridge_return(gradient);
}

static bool has_gradient(PyObject *tensor)
{
    if (tensor == touches.last_fetched)
        return touches.last_had_gradient;
    if (!optimizers_find(tensor)) /* peeking at a tensor that is no leaf would warn */
        return false;
    bridge_shield shield = bridge_raise_shield();
    PyObject *gradient = touches_peek(tensor);
    bridge_lower_shield(shield);
    Py_XDECREF(gradient);
    return gradient != NULL;
}

static int set_grad(PyObject *tensor, PyObject *value, void *unused)
{
    touches_total++;
    if (touches_mode != TOUCHES_IGNORED && gs_tracing && !capture_is_on)
        note(tensor, has_gradient(tensor), value ? value : Py_None);
    touches.last_fetched = NULL;
    return bridge_raised() ? -1 : set_original(original, tensor, value);
}

PyObject *touches_install(PyObject *descriptor)
{
    static PyGetSetDef definition = {"grad", get_grad, set_grad, NULL, NULL};
    get_original = (descrgetfunc)PyType_GetSlot(Py_TYPE(descriptor), Py_tp_descr_get);
    set_original = (descrsetfunc)PyType_GetSlot(Py_TYPE(descriptor), Py_tp_descr_set);
    if (!get_original || !set_original)
        return PyErr_Format(PyExc_TypeError, "Tensor.grad is not a descriptor");
    original = Py_NewRef(descriptor);
    PyObject *documentation = PyObject_GetAttrString(descriptor, "__doc__"); /* kept for good */
    if (documentation && PyUnicode_Check(documentation))
        definition.doc = PyUnicode_AsUTF8AndSize(documentation, NULL);
    PyErr_Clear();
    return PyDescr_NewGetSet((PyTypeObject *)helper.tensor_type, &definition);
}

void touches_report_zero(int slot, int site, uint32_t flags)
{
    optimizer_facts *optimizer = optimizer_in(slot);
    bool all = optimizer->cleared >= optimizer->present;
    if (optimizer->at_masters && optimizer->has_working) {
        optimizer->working_cleared = true;
        return;
    }
    optimizer->all_none = all && touches.emptied[slot] >= optimizer->present && !optimizer->has_working;
    gs_call call = gs_call_of(GS_CALL_ZERO, site, flags | (all ? 0 : GS_PARTIAL));
    gs_loop_zero(slot, &call);
}

void touches_reset(void)
{
    if (touches.any_tensor)
        memset(&touches, 0, sizeof touches);
    place_count = 0;
    window++;
}

static void report_by_hand(void)
{
    int site = 0, read = 1;
    uint32_t flags = GS_ROUGH_SITE;
    PyObject *answer = bridge_call(&part, helper.window_closed, "()");
    if (answer && !PyArg_ParseTuple(answer, "iIp", &site, &flags, &read))
        PyErr_Clear();
    Py_XDECREF(answer);

    if (touches.other_gradient)
        gs_loop_edited(GS_NONE, site, 0, true);
    for (uint32_t reached = touches.reached; reached; reached &= reached - 1) {
        int slot = __builtin_ctz(reached);
        optimizer_facts *optimizer = optimizer_in(slot);
        bool only_emptied = !(touches.assigned & (1u << slot)) && touches.emptied[slot] > 0 &&
                            (touches.emptied[slot] >= touches.counts[slot] || optimizer->cleared >= optimizer->present);
        if (only_emptied && read) {
            gs_call call = gs_call_of(GS_CALL_READ, site, 0);
            gs_loop_call(&call, slot, 0, 0);
        }
        if (!only_emptied)
            gs_loop_edited(slot, site, flags, read);
        if (only_emptied || (optimizer->at_masters && touches.emptied[slot] > 0))
            touches_report_zero(slot, site, GS_BY_HAND);
    }
}

void touches_close(void)
{
    if (touches_mode == TOUCHES_BY_HAND && (touches.reached || touches.other_gradient)) {
        touches_mode = TOUCHES_IGNORED;
        report_by_hand();
        touches_mode = TOUCHES_BY_HAND;
    }
    touches_reset();
}

void touches_new_pass(void)
{
    passes++;
}
