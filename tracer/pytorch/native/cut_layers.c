#include "tracer/pytorch/native/cut_layers.h"

#include "tracer/pytorch/native/flow.h"
#include "tracer/pytorch/native/layers.h"
#include "tracer/pytorch/native/ops.h"
#include "tracer/pytorch/native/optimizers.h"
#include "tracer/pytorch/native/stack.h"
#include "tracer/pytorch/native/tensor.h"

#include <string.h>

enum {
    MOST_LAYERS = 64, /* a bit of a mark for each */
    MOST_OPS = 100000 /* the second step may never come */
};

static struct {
    int modules[MOST_LAYERS], count;
    uint32_t waiting; /* the slots whose second step is to come */
    int ops_left;
    address_map parameters; /* each one's bit */
    flow_map weights;       /* their storages, with the same bit */
    flow_map values;        /* the layers that each value depends on */
    flow_map made_weights;  /* values made of parameters alone, of which one learns: a cast, or a weight norm */
    uint64_t in_loss, in_checkpoint, written;
    uint64_t in_model; /* unlike a teacher's, their output goes on into a layer that learns or is a term of the loss, or
                          never had a graph */
    int cut_sites[MOST_LAYERS];
} layers;

typedef struct {
    uint64_t own, inherited;
    uint64_t constant;  /* of `inherited`, through single numbers that need no gradient */
    uint64_t connected; /* of `inherited`, through arguments that need a gradient */
    bool has_other_weight, has_data;
} sources;

static const char *const cutting[] = {"detach", "tensor", "gt", "ge", "lt", "le", "argmax", "argmin", NULL};

static bool needs_gradient(PyObject *value)
{
    return tensor_check(value) && bridge_is_true(PyObject_GetAttr(value, attribute.requires_grad));
}

/* The parameter that a tensor is, or is a view of, as a transposed weight is. Borrowed, or NULL. */
static PyObject *parameter_behind(PyObject *tensor)
{
    if (tensor_is_parameter(tensor))
        return tensor;
    PyObject *base = PyObject_GetAttr(tensor, attribute._base);
    PyErr_Clear();
    Py_XDECREF(base);
    return base && tensor_is_parameter(base) && needs_gradient(tensor) ? base : NULL;
}

static void see_argument(PyObject *value, void *context)
{
    if (!tensor_check(value))
        return;
    sources *found = context;
    PyObject *parameter = parameter_behind(value);
    bool is_weight = parameter || flow_mark_of(&layers.made_weights, value);
    uint64_t own = address_map_get(&layers.parameters, parameter ? parameter : value),
             inherited = flow_mark_of(&layers.values, value);
    found->own |= own;
    found->inherited |= inherited;
    found->connected |= inherited && needs_gradient(value) ? inherited : 0;
    if (inherited && !needs_gradient(value) && bridge_integer(bridge_method(value, attribute.numel), 0) == 1)
        found->constant |= inherited;
    found->has_other_weight |= !own && is_weight && needs_gradient(value);
    found->has_data |= !is_weight;
}

static void note_cut(uint64_t cut)
{
    for (int i = 0; i < layers.count; i++) {
        if ((cut >> i & 1) && !layers.cut_sites[i])
            layers.cut_sites[i] = stack_user_site();
    }
}

static void see_written(PyObject *tensor, void *unused)
{
    layers.written |= flow_mark_of(&layers.weights, tensor);
}

/* A teacher or a miner that only chooses rows of the data has no part in the model, as a router has. */
static bool selects_from_data(const op_call *op, PyObject *output)
{
    return strcmp(op->name, "index") == 0 && !needs_gradient(output);
}

/* A script means it when it uses no_grad or detaches the weight itself. An autograd function's forward has no graph
 * either, but unlike no_grad it also turns forward-mode gradients off. */
static void follow(const op_call *op, PyObject *output)
{
    if (--layers.ops_left <= 0)
        ops_follow(follow, false);
    if (op->flags & OP_IN_PLACE)
        flow_visit(output, see_written, NULL);
    bool has_graph = bridge_is_true(PyObject_CallNoArgs(helper.is_grad_enabled));
    bool in_function = !has_graph && !bridge_is_true(PyObject_CallNoArgs(helper.is_forward_grad_enabled));
    sources found = {0};
    bool takes_values = (has_graph || in_function) && !strstr(op->name, "_like") && strncmp(op->name, "new_", 4) != 0;
    if (takes_values && selects_from_data(op, output))
        see_argument(PyTuple_GetItem(op->args, 0), &found);
    else if (takes_values)
        flow_visit_arguments(op, see_argument, &found);
    found.own = strcmp(op->name, "detach") == 0 ? 0 : found.own;
    layers.in_checkpoint |= in_function ? found.own : 0;
    layers.in_model |= found.has_other_weight ? found.inherited : 0;
    /* To add a constant to a loss has no effect, so it was meant as a term. */
    layers.in_model |= strcmp(op->name, "add") == 0 && needs_gradient(output) ? found.constant : 0;
    if (tensor_check(output) && (found.own || found.connected) && !needs_gradient(output)) {
        layers.in_model |= strcmp(op->name, "to_copy") == 0 ? 0 : found.own;
        note_cut(has_graph && op_is_one_of(op, cutting) ? found.connected : 0);
    }
    flow_set(&layers.values, output, found.own | found.inherited);
    flow_set(&layers.made_weights, output, found.has_other_weight && !found.has_data);
}

void cut_layers_see_loss(PyObject *loss)
{
    if (layers.waiting)
        layers.in_loss |= flow_mark_of(&layers.values, loss);
}

static bool lacks_gradient(PyObject *parameter)
{
    PyObject *gradient = tensor_gradient(parameter);
    Py_XDECREF(gradient);
    return !gradient && bridge_is_true(PyObject_GetAttr(parameter, attribute.requires_grad));
}

static uint64_t bit_for(int module)
{
    if (layers.count == 0 || layers.modules[layers.count - 1] != module) {
        if (layers.count == MOST_LAYERS)
            return 0;
        layers.modules[layers.count++] = module;
    }
    return (uint64_t)1 << (layers.count - 1);
}

static void begin(int slot)
{
    int module;
    PyObject *parameter;
    for (size_t i = 0; (parameter = optimizers_parameter(slot, i, &module)); i++) {
        uint64_t bit = module && lacks_gradient(parameter) ? bit_for(module) : 0;
        if (!bit)
            continue;
        address_map_set(&layers.parameters, parameter, bit);
        flow_set(&layers.weights, parameter, bit);
        layers.waiting |= 1u << slot;
        layers.ops_left = MOST_OPS;
        ops_follow(follow, true);
    }
}

void cut_layers_forget(void)
{
    layers.waiting = 0;
    ops_follow(follow, false);
    address_map_clear(&layers.parameters);
    flow_clear(&layers.weights);
    flow_clear(&layers.values);
    flow_clear(&layers.made_weights);
    layers.count = 0;
    layers.in_loss = layers.in_checkpoint = layers.written = layers.in_model = 0;
    memset(layers.cut_sites, 0, sizeof layers.cut_sites);
}

/* A weight that the script writes or replaces by itself, as a moving average, wants no gradient. Nor does a teacher
 * that it has both cut off and set aside. */
static void conclude(int slot)
{
    int module;
    PyObject *parameter;
    for (size_t i = 0; (parameter = optimizers_parameter(slot, i, &module)); i++) {
        uint64_t bit = flow_mark_of(&layers.weights, parameter) & layers.in_loss & layers.in_model & ~layers.written;
        if (!bit || !lacks_gradient(parameter) || (!(layers.in_checkpoint & bit) && layers_is_set_aside(module)))
            continue;
        gs_call call = gs_call_of(GS_CALL_CUT_LAYER, layers.cut_sites[__builtin_ctzll(bit)],
                                  layers.in_checkpoint & bit ? GS_IN_CHECKPOINT : 0);
        call.module = module;
        gs_loop_call(&call, slot, 0, 0);
        layers.in_loss &= ~bit;
    }
    if ((layers.waiting &= ~(1u << slot)) == 0)
        cut_layers_forget();
}

void cut_layers_see_step(int slot)
{
    optimizer_facts *facts = optimizer_in(slot);
    if (facts->steps > 1 || facts->present == 0 || facts->is_managed || facts->sharded || facts->has_working)
        return;
    optimizers_refresh();
    if (facts->steps++ == 0)
        begin(slot);
    else if (layers.waiting & (1u << slot))
        conclude(slot);
}
