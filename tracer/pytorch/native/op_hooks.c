#include "tracer/pytorch/native/op_hooks.h"

#include "tracer/pytorch/native/address_map.h"
#include "tracer/pytorch/native/interpose.h"
#include "tracer/runtime/recorder.h"

typedef struct {
    const char *name;
    unsigned flags;
} op_label;

/* Steps without a listener, after which functions are called directly again. */
enum { IDLE_STEPS = 16 };

static const op_listener *op_hooks_listener;

bool op_is_one_of(const op_call *op, const char *const *names)
{
    while (*names && strcmp(*names, op->name) != 0)
        names++;
    return *names;
}

static bool is_wanted(void)
{
    return op_hooks_listener && op_hooks_listener->wants_call();
}

/* Takes over `args`. Without them, as when memory has run out, the call is made unseen. */
static PyObject *deliver(op_label label, PyObject *args, PyObject *kwargs, PyObject *(*make)(const op_call *),
                         const void *original)
{
    op_call op = {label.name, label.flags, args, kwargs, make, original};
    PyErr_Clear();
    PyObject *result = args && label.name && op_hooks_listener ? op_hooks_listener->run(&op) : make(&op);
    Py_XDECREF(args);
    return result;
}

/* Functions, builtin or not. */

typedef struct {
    PyObject *function;
    op_label label;
    vector_function *caller; /* NULL if it takes a tuple and a dict */
} hooked_function;

typedef struct {
    vector_call call;
    vector_function *caller;
} function_call;

static GS_ARRAY(hooked_function) functions;
static address_map function_places; /* in `functions`, plus 1 */
static ternaryfunc call_builtin;

static PyObject *make_function_call(const function_call *made)
{
    if (made->caller)
        return vector_make(made->caller, &made->call);
    PyObject *args = vector_args(&made->call), *kwargs = made->call.names ? vector_kwargs(&made->call) : NULL;
    PyObject *result = args && (kwargs || !made->call.names) ? call_builtin(made->call.callable, args, kwargs) : NULL;
    Py_XDECREF(args);
    Py_XDECREF(kwargs);
    return result;
}

static PyObject *make_function_op(const op_call *op)
{
    return make_function_call(op->original);
}

/* Gives the helper's (name, flags), which `label` then points into; or NULL. */
static PyObject *label_of_object(PyObject *object, op_label *label)
{
    static bridge_part naming = {"Naming custom ops", GS_NONE, false};
    bridge_shield shield = bridge_enter();
    PyObject *answer = bridge_call(&naming, helper.describe_op, "(O)", object);
    bridge_leave(shield);
    if (!answer || !PyArg_ParseTuple(answer, "zI", &label->name, &label->flags))
        label->name = NULL;
    PyErr_Clear();
    return answer;
}

static PyObject *call_function(PyObject *function, PyObject *const *values, size_t count_and_flag, PyObject *names)
{
    hooked_function hooked = functions.items[address_map_get(&function_places, function) - 1];
    function_call made = {{function, values, count_and_flag, names}, hooked.caller};
    vector_call operands = made.call;
    if (!is_wanted() || ((hooked.label.flags & OP_NAMED_BY_OBJECT) && vector_positional(&operands) == 0))
        return make_function_call(&made);
    PyObject *description = NULL;
    if (hooked.label.flags & OP_NAMED_BY_OBJECT) {
        description = label_of_object(*operands.values++, &hooked.label);
        operands.count_and_flag--;
    }
    PyObject *kwargs = names ? vector_kwargs(&operands) : NULL;
    PyObject *result = deliver(hooked.label, vector_args(&operands), kwargs, make_function_op, &made);
    Py_XDECREF(kwargs);
    Py_XDECREF(description);
    return bridge_return(result);
}

static bool hook_function(PyObject *function, op_label label)
{
    vector_function *caller = interpose_caller_of(function);
    hooked_function *hooked = caller == call_function ? NULL : GS_PUSH(functions);
    if (hooked) {
        *hooked = (hooked_function){function, label, caller};
        address_map_set(&function_places, function, functions.count);
    }
    if (!hooked || !address_map_get(&function_places, function))
        return false;
    call_builtin = (ternaryfunc)PyType_GetSlot(&PyCFunction_Type, Py_tp_call);
    interpose_set_caller(function, call_function);
    return true;
}

static int idle_steps;

/* Nothing can tell a function's caller, unlike a method's definition. One that has been hooked anew is left so. */
static void attach_functions(bool on)
{
    for (const hooked_function *each = functions.items; each < functions.items + functions.count; each++) {
        if (interpose_caller_of(each->function) == (on ? each->caller : call_function))
            interpose_set_caller(each->function, on ? call_function : each->caller);
    }
}

void op_hooks_listen(const op_listener *listener)
{
    if (listener && idle_steps == IDLE_STEPS)
        attach_functions(true);
    idle_steps = listener ? 0 : idle_steps;
    op_hooks_listener = listener;
}

void op_hooks_see_step(void)
{
    if (!op_hooks_listener && idle_steps < IDLE_STEPS && ++idle_steps == IDLE_STEPS)
        attach_functions(false);
}

/* Methods. Python tells a method's C function nothing but the arguments, so each needs an entry point of its own. */

enum { MOST_METHODS = 512 }; /* of each of the two signatures; torch 2.14 has about 400 and 200 */

typedef struct {
    op_label label;
    const PyMethodDef *original;
    PyMethodDef replacement;
} hooked_method;

typedef struct {
    const PyMethodDef *definition;
    PyObject *tensor, *args, *kwargs; /* `args` is a tuple, one argument or NULL, as the definition's flags say */
} method_call;

static hooked_method with_keywords[MOST_METHODS], without_keywords[MOST_METHODS];
/* Their original C functions, close together: a call that nobody listens to needs nothing else. */
static PyCFunctionWithKeywords plain_with_keywords[MOST_METHODS];
static PyCFunction plain_without_keywords[MOST_METHODS];

static PyObject *make_method_call(const method_call *made)
{
    if (!(made->definition->ml_flags & METH_KEYWORDS))
        return made->definition->ml_meth(made->tensor, made->args);
    return ((PyCFunctionWithKeywords)(void (*)(void))made->definition->ml_meth)(made->tensor, made->args, made->kwargs);
}

static PyObject *make_method_op(const op_call *op)
{
    return make_method_call(op->original);
}

static PyObject *operands_of(const method_call *made)
{
    if (!(made->definition->ml_flags & METH_VARARGS))
        return PyTuple_Pack(made->args ? 2 : 1, made->tensor, made->args);
    PyObject *first = PyTuple_Pack(1, made->tensor), *all = first ? PySequence_Concat(first, made->args) : NULL;
    Py_XDECREF(first);
    return all;
}

__attribute__((noinline)) static PyObject *call_method(const hooked_method *method, PyObject *tensor, PyObject *args,
                                                       PyObject *kwargs)
{
    method_call made = {method->original, tensor, args, kwargs};
    return is_wanted() ? deliver(method->label, operands_of(&made), kwargs, make_method_op, &made)
                       : make_method_call(&made);
}

// clang-format off
/* X(0000) to X(0777): the numbers under MOST_METHODS, in octal. */
#define EIGHT(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7)
#define SIXTY_FOUR(X, n) EIGHT(X, n##0) EIGHT(X, n##1) EIGHT(X, n##2) EIGHT(X, n##3) \
                         EIGHT(X, n##4) EIGHT(X, n##5) EIGHT(X, n##6) EIGHT(X, n##7)
#define EACH_METHOD(X) SIXTY_FOUR(X, 00) SIXTY_FOUR(X, 01) SIXTY_FOUR(X, 02) SIXTY_FOUR(X, 03) \
                       SIXTY_FOUR(X, 04) SIXTY_FOUR(X, 05) SIXTY_FOUR(X, 06) SIXTY_FOUR(X, 07)
#define DEFINE_ENTRIES(n) \
    static PyObject *with_##n(PyObject *tensor, PyObject *args, PyObject *kwargs) \
        { return op_hooks_listener ? call_method(&with_keywords[n], tensor, args, kwargs) \
                                   : plain_with_keywords[n](tensor, args, kwargs); } \
    static PyObject *without_##n(PyObject *tensor, PyObject *args) \
        { return op_hooks_listener ? call_method(&without_keywords[n], tensor, args, NULL) \
                                   : plain_without_keywords[n](tensor, args); }
#define LIST_ENTRIES(n) {with_##n, without_##n},

EACH_METHOD(DEFINE_ENTRIES)
static const struct {
    PyCFunctionWithKeywords with_keywords;
    PyCFunction without_keywords;
} entries[MOST_METHODS] = {EACH_METHOD(LIST_ENTRIES)};
// clang-format on

static bool hook_method(PyObject *descriptor, op_label label)
{
    static int counts[2];
    const PyMethodDef *original = interpose_definition_of(descriptor, &PyMethodDescr_Type);
    if (!original || !(original->ml_flags & (METH_VARARGS | METH_NOARGS | METH_O)))
        return false;
    bool takes_keywords = original->ml_flags & METH_KEYWORDS;
    if (counts[takes_keywords] == MOST_METHODS)
        return false;
    int index = counts[takes_keywords]++;
    hooked_method *method = takes_keywords ? &with_keywords[index] : &without_keywords[index];
    *method = (hooked_method){label, original, *original};
    method->replacement.ml_meth =
        takes_keywords ? (PyCFunction)(void (*)(void))entries[index].with_keywords : entries[index].without_keywords;
    if (takes_keywords)
        plain_with_keywords[index] = (PyCFunctionWithKeywords)(void (*)(void))original->ml_meth;
    else
        plain_without_keywords[index] = original->ml_meth;
    interpose_set_definition(descriptor, &method->replacement);
    return true;
}

/* Subscripts. */

static binaryfunc original_get;
static objobjargproc original_set;

static PyObject *make_get(const op_call *op)
{
    PyObject *const *operands = op->original;
    return original_get(operands[0], operands[1]);
}

static PyObject *get_item(PyObject *tensor, PyObject *key)
{
    if (!is_wanted())
        return original_get(tensor, key);
    PyObject *operands[] = {tensor, key};
    return deliver((op_label){"index", 0}, PyTuple_Pack(2, tensor, key), NULL, make_get, operands);
}

static PyObject *make_set(const op_call *op)
{
    PyObject *const *operands = op->original;
    return original_set(operands[0], operands[1], operands[2]) < 0 ? NULL : Py_NewRef(Py_None);
}

static int set_item(PyObject *tensor, PyObject *key, PyObject *value)
{
    if (!value || !is_wanted())
        return original_set(tensor, key, value);
    PyObject *operands[] = {tensor, key, value};
    PyObject *done =
        deliver((op_label){"index_put", OP_IN_PLACE}, PyTuple_Pack(3, tensor, value, key), NULL, make_set, operands);
    Py_XDECREF(done);
    return done ? 0 : -1;
}

/* Gives whether it is a kind of callable that can be hooked, and was not before. It is kept alive for good. */
static PyObject *py_hook_op(PyObject *self, PyObject *args)
{
    PyObject *callable;
    op_label label;
    if (!PyArg_ParseTuple(args, "OsI", &callable, &label.name, &label.flags))
        return NULL;
    Py_INCREF(args);
    bool is_function = interpose_is_function(callable) || PyCFunction_CheckExact(callable);
    return PyBool_FromLong(is_function ? hook_function(callable, label) : hook_method(callable, label));
}

static PyObject *py_hook_subscripts(PyObject *self, PyObject *unused)
{
    if (!original_get) {
        original_get = (binaryfunc)PyType_GetSlot((PyTypeObject *)helper.tensor_type, Py_mp_subscript);
        original_set = (objobjargproc)PyType_GetSlot((PyTypeObject *)helper.tensor_type, Py_mp_ass_subscript);
        interpose_set_subscripts(helper.tensor_type, get_item, set_item);
    }
    Py_RETURN_NONE;
}

PyMethodDef op_hooks_functions[] = {
    {"hook_op", py_hook_op, METH_VARARGS, NULL},
    {"hook_subscripts", py_hook_subscripts, METH_NOARGS, NULL},
    {0},
};
