#include "tracer/pytorch/native/precision/shadows.h"

#include "tracer/pytorch/native/address_map.h"
#include "tracer/pytorch/native/interpose.h"
#include "tracer/pytorch/native/ops.h"
#include "tracer/pytorch/native/precision/formulas.h"
#include "tracer/pytorch/native/precision/reading.h"
#include "tracer/pytorch/native/stack.h"

#include <math.h>
#include <string.h>

enum {
    WINDOW = 64, /* steps, in which a tensor that moves at all moves by several spacings */
    SHORTEST_WINDOW = 16,
    NAMING_INTERVAL = 8, /* by the end of a run, its model may be gone */
    MOST_SHADOWS = 8192,
    MOST_RECORDED = 32 /* of one step's */
};

/* Spacings by which an op's result may differ from its formula: a kernel may round its operands too. */
static const double ROUNDING = 3;

typedef struct {
    const void *address;
    int64_t elements;
    gs_dtype dtype;
    bool is_state; /* else it is a value on the way, and lasts for one step. Wide state, such as a Kahan sum's
 remainder in fp32, is followed and never judged */
    bool recurs;   /* it was written in more than one step, unlike a temporary */
    int count, age, idle;
    int site, op; /* of the op that lost most in its second step */
    double most_lost;
    struct {
        bool was_sought, is_an_optimizers;
        int module, name;
    } owner;
    float real[SAMPLED_ELEMENTS], start[SAMPLED_ELEMENTS];
    double exact[SAMPLED_ELEMENTS];
} shadow;

static GS_ARRAY(shadow) shadows;
static address_map positions; /* in `shadows`, plus 1 */
static bridge_part naming = {"Naming 16-bit state", GS_NONE, false};

static shadow *shadow_of(const tensor_view *view)
{
    uint64_t position = address_map_get(&positions, view->layout.data);
    shadow *found = position ? &shadows.items[position - 1] : NULL;
    return found && found->elements == view->count && found->dtype == view->layout.dtype ? found : NULL;
}

static shadow *add_shadow(const tensor_view *view)
{
    uint64_t position = address_map_get(&positions, view->layout.data);
    if (!position && shadows.count < MOST_SHADOWS && GS_RESERVE(shadows, shadows.count + 1))
        address_map_set(&positions, view->layout.data, position = ++shadows.count);
    shadow *added = position ? &shadows.items[position - 1] : NULL;
    if (added)
        *added = (shadow){.address = view->layout.data, .elements = view->count, .dtype = view->layout.dtype};
    return added;
}

/* The sampled elements of one operand. */
typedef struct {
    float real[SAMPLED_ELEMENTS];
    double exact[SAMPLED_ELEMENTS];
    int stride; /* 0 for a single number */
} operand;

static bool has_layout_of(const tensor_view *a, const tensor_view *b)
{
    bool same = a->layout.ndim == b->layout.ndim;
    for (int i = 0; same && i < a->layout.ndim; i++)
        same = a->shape[i] == b->shape[i] && (a->strides[i] == b->strides[i] || a->shape[i] == 1);
    return same;
}

/* What an op has written over is known only from its shadow. Memory is reused, so any other is checked against it. */
static bool read_tensor(const tensor_view *view, const tensor_view *output, operand *into)
{
    const shadow *known = shadow_of(view);
    bool is_gone = view->layout.data == output->layout.data;
    into->stride = view->count > 1;
    if ((into->stride && !has_layout_of(view, output)) || (is_gone && !known))
        return false;
    int count = is_gone ? known->count : reading_sample(view, into->real);
    for (int i = 0; i < count; i++) {
        into->real[i] = is_gone ? known->real[i] : into->real[i];
        into->exact[i] = known && known->real[i] == into->real[i] ? known->exact[i] : into->real[i];
    }
    return count > 0;
}

static bool read_operand(PyObject *value, const tensor_view *output, operand *into)
{
    tensor_view view;
    if (!value || PyFloat_Check(value) || PyLong_Check(value)) {
        into->exact[0] = value ? PyFloat_AsDouble(value) : 1;
        into->real[0] = (float)into->exact[0];
        into->stride = 0;
        PyErr_Clear();
        return true;
    }
    if (!tensor_open_real(value, &view))
        return false;
    bool is_read = read_tensor(&view, output, into);
    tensor_close(&view);
    return is_read;
}

static bool has_shadow(PyObject *value)
{
    tensor_view view;
    if (!value || !tensor_open_real(value, &view))
        return false;
    tensor_close(&view);
    return shadow_of(&view);
}

static void begin_afresh(shadow *of, int element, float real)
{
    of->exact[element] = of->start[element] = of->real[element] = real;
}

/* Gives how much further the elements are from their shadows. */
static double apply(const formula *how, const operand operands[MOST_OPERANDS], const float *real, shadow *to)
{
    double lost = 0;
    for (int i = 0; i < to->count; i++) {
        double behind = to->exact[i] - to->real[i];
        double rounded[MOST_OPERANDS], exact[MOST_OPERANDS];
        for (int j = 0; j < MOST_OPERANDS; j++) {
            int at = i * operands[j].stride;
            rounded[j] = operands[j].real[at];
            exact[j] = operands[j].exact[at];
        }
        double size = fabs(rounded[0]) > fabsf(real[i]) && how->operands[0] ? rounded[0] : real[i];
        to->real[i] = real[i];
        to->exact[i] = how->of(exact);
        if (!(fabs(how->of(rounded) - real[i]) <= ROUNDING * spacing_at(size, to->dtype)))
            begin_afresh(to, i, real[i]);
        lost += fabs(to->exact[i] - to->real[i] - behind);
    }
    return lost;
}

/* `how` is NULL for an op whose arithmetic is not known. */
static void follow_tensor(const char *name, const formula *how, const tensor_view *output, bool is_state)
{
    static operand operands[MOST_OPERANDS];
    float real[SAMPLED_ELEMENTS];
    int count = reading_sample(output, real);
    bool is_known = how && count > 0;
    for (int j = 0; is_known && j < MOST_OPERANDS; j++)
        is_known = read_operand(how->operands[j], output, &operands[j]);
    shadow *own = shadow_of(output);
    bool is_new = !own || (is_state && !own->is_state);
    own = own || count == 0 ? own : add_shadow(output);
    if (!own)
        return;
    own->count = count;
    own->is_state = is_state;
    own->idle = 0;
    own->age = is_new ? 0 : own->age;
    own->recurs = !is_new && (own->recurs || own->age > 0);
    for (int i = 0; i < count; i++) {
        bool is_untouched = is_state && real[i] == own->real[i]; /* as most are by a clamp or a mask */
        if (is_new || (!is_known && !is_untouched))
            begin_afresh(own, i, real[i]);
    }
    double lost = is_known ? apply(how, operands, real, own) : 0;
    if (is_state && own->age > 0 && (!own->site || (own->age == 1 && lost >= own->most_lost))) {
        own->most_lost = lost;
        own->site = stack_user_site();
        own->op = gs_name_text(name);
    }
}

static PyObject *item_of(PyObject *value, Py_ssize_t index)
{
    if (value && PyList_Check(value))
        return index < PyList_Size(value) ? PyList_GetItem(value, index) : Py_None;
    if (value && PyTuple_Check(value))
        return index < PyTuple_Size(value) ? PyTuple_GetItem(value, index) : Py_None;
    return value;
}

static void follow_item(const op_call *op, const formula *all, PyObject *outputs, Py_ssize_t index)
{
    bool in_place = ops_is_in_place(op);
    tensor_view output;
    if (!tensor_open_real(item_of(outputs, index), &output))
        return;
    formula one = {all ? all->of : NULL, {NULL}};
    bool is_state = in_place && is_narrow(output.layout.dtype), follows_one = in_place && shadow_of(&output);
    for (int j = 0; all && j < MOST_OPERANDS; j++) {
        one.operands[j] = item_of(all->operands[j], index);
        follows_one = follows_one || has_shadow(one.operands[j]);
    }
    if (is_state || follows_one)
        follow_tensor(op->name, all ? &one : NULL, &output, in_place);
    tensor_close(&output);
}

static bool has_current_shadow(const tensor_view *view)
{
    float real[SAMPLED_ELEMENTS];
    const shadow *known = shadow_of(view);
    int same = 0, count = known ? reading_sample(view, real) : 0;
    while (same < count && real[same] == known->real[same])
        same++;
    return count > 0 && same == count;
}

/* `tensor.data = value`. The state goes on in the new value's memory, whose shadow came from the old one's. */
static void follow_replacement(PyObject *tensor, PyObject *value)
{
    tensor_view old, new;
    if (!tensor_open_real(tensor, &old))
        return;
    if (tensor_open_real(value, &new)) {
        bool goes_on = is_narrow(new.layout.dtype) && new.layout.data != old.layout.data;
        if (goes_on && !has_current_shadow(&new))
            follow_tensor("copy", NULL, &new, false);
        shadow *from = goes_on ? shadow_of(&old) : NULL, *to = goes_on ? shadow_of(&new) : NULL;
        if (to && from && from->is_state && from->elements == to->elements) {
            memcpy(to->start, from->start, sizeof to->start);
            to->age = from->age;
            to->recurs = true;
            to->owner = from->owner;
            from->is_state = false;
        }
        if (to) {
            to->is_state = true;
            to->site = stack_user_site();
            to->op = gs_name_text("copy");
        }
        tensor_close(&new);
    }
    tensor_close(&old);
}

static const PyGetSetDef *data_property;
static bool follows_data;

static int set_data(PyObject *tensor, PyObject *value, void *unused)
{
    if (value && follows_data && ops_would_follow()) {
        bridge_shield shield = bridge_enter();
        follow_replacement(tensor, value);
        bridge_leave(shield);
    }
    return bridge_raised() ? -1 : data_property->set(tensor, value, data_property->closure);
}

void shadows_begin(void)
{
    static PyGetSetDef hooked;
    if (!data_property && (data_property = interpose_definition_of(helper.data_property, &PyGetSetDescr_Type))) {
        hooked = *data_property;
        hooked.set = set_data;
        interpose_set_definition(helper.data_property, &hooked);
    }
    follows_data = true;
}

/* State is updated outside autograd's graph: without gradients, or on tensors that need none. */
static bool joins_a_graph(PyObject *output)
{
    return tensor_check(output) && bridge_is_true(PyObject_CallNoArgs(helper.is_grad_enabled)) &&
           bridge_is_true(PyObject_GetAttr(output, attribute.requires_grad));
}

void shadows_follow(const op_call *op, PyObject *output)
{
    formula how;
    bool in_place = ops_is_in_place(op);
    bool is_known = (in_place || shadows.count > 0) && formula_of(op, &how);
    if (!(in_place || is_known) || joins_a_graph(output))
        return;
    Py_ssize_t count = PyList_Check(output) ? PyList_Size(output) : PyTuple_Check(output) ? PyTuple_Size(output) : 1;
    for (Py_ssize_t i = 0; i < count; i++)
        follow_item(op, is_known ? &how : NULL, output, i);
}

/* A Kahan sum's remainder has a shadow of 0, which it never reaches: hence the last condition. */
static gs_call account_of(const shadow *of)
{
    gs_call call = gs_call_of(GS_CALL_SHADOW, of->site, flag_of_narrow(of->dtype));
    call.shadow.sampled = of->count;
    call.shadow.steps = of->age;
    call.shadow.op = of->op;
    call.shadow.due = call.shadow.lost = 0;
    for (int i = 0; i < of->count; i++) {
        double way = of->exact[i] - of->start[i];
        bool is_due = fabs(way) > spacing_at(of->start[i], of->dtype);
        call.shadow.due += is_due;
        call.shadow.lost +=
            is_due && (of->real[i] - of->start[i]) / way < 0.5 && fabs(of->real[i] - of->exact[i]) < fabs(of->exact[i]);
    }
    return call;
}

static bool is_behind(const gs_call *account)
{
    return account->shadow.lost >= 4 && 3 * account->shadow.lost > account->shadow.due;
}

/* The helper gives (module, name, whether it is an optimizer's), or None for a tensor that nothing known owns. */
static void seek_owner(shadow *of)
{
    PyObject *owner = bridge_call(&naming, helper.owner_of_memory, "(K)", (unsigned long long)(uintptr_t)of->address);
    const char *name;
    int is_an_optimizers;
    if (owner && owner != Py_None && PyArg_ParseTuple(owner, "isp", &of->owner.module, &name, &is_an_optimizers)) {
        of->owner.name = gs_name_text(name);
        of->owner.is_an_optimizers = is_an_optimizers;
    }
    of->owner.was_sought = true;
    PyErr_Clear();
    Py_XDECREF(owner);
}

/* Gives whether it is behind. */
static bool look_at(shadow *of, bool records)
{
    gs_call call = account_of(of);
    if (!of->recurs || !is_narrow(of->dtype) || !is_behind(&call))
        return false;
    if (!of->owner.was_sought)
        seek_owner(of);
    call.module = of->owner.module;
    call.detail = of->owner.name;
    call.flags |= of->owner.is_an_optimizers ? GS_OF_OPTIMIZER : 0;
    if (records)
        gs_loop_call(&call, GS_NONE, 0, 0);
    return true;
}

static void judge(int least_age, int steps_passed)
{
    size_t kept = 0;
    int recorded = 0, named = 0;
    address_map_clear(&positions);
    for (size_t i = 0; i < shadows.count; i++) {
        shadow *each = &shadows.items[i];
        if (!each->is_state || ++each->idle > (is_narrow(each->dtype) ? WINDOW : 1))
            continue;
        if ((each->age += steps_passed) >= least_age) {
            recorded += recorded < MOST_RECORDED && look_at(each, true);
            for (int j = 0; j < each->count; j++)
                begin_afresh(each, j, each->real[j]);
            each->age = 0;
        } else if (each->age % NAMING_INTERVAL == 0) {
            named += named < MOST_RECORDED && look_at(each, false);
        }
        if (kept++ != i)
            shadows.items[kept - 1] = *each;
        address_map_set(&positions, each->address, kept);
    }
    shadows.count = kept;
}

void shadows_see_step(void)
{
    judge(WINDOW, 1);
}

void shadows_finish(void)
{
    follows_data = false;
    judge(SHORTEST_WINDOW, 0);
    shadows.count = 0;
    address_map_clear(&positions);
}
