#include "tracer/pytorch/native/stack.h"

enum { HASH_FACTOR = 1009, HASH_MASK = 0xFFFFFF };

static PyObject *owners; /* a file's name: its code_owner */
static PyObject *sites;  /* (a file's name, a line, and maybe those of a library): its id */

/* Gives a new reference to what the table holds for the key, after asking the helper about the frames if need be. */
static PyObject *remembered(PyObject **table, PyObject *key, PyObject *ask, PyObject *frame, PyObject *second)
{
    if (!key || (!*table && !(*table = PyDict_New())))
        return NULL;
    PyObject *answer = Py_XNewRef(PyDict_GetItem(*table, key));
    if (!answer && (answer = PyObject_CallFunctionObjArgs(ask, frame, second, NULL)) &&
        PyDict_SetItem(*table, key, answer) < 0)
        Py_CLEAR(answer);
    return answer;
}

/* Borrowed from the frame. */
static PyObject *code_of(PyObject *frame)
{
    PyObject *code = (PyObject *)PyFrame_GetCode((PyFrameObject *)frame);
    Py_DECREF(code);
    return code;
}

static PyObject *file_of(PyObject *frame)
{
    return PyObject_GetAttr(code_of(frame), attribute.co_filename);
}

/* The same few functions are on the stack at every step. */
enum { KNOWN_FUNCTIONS = 32 };

static struct {
    PyObject *code;
    code_owner owner;
} functions[KNOWN_FUNCTIONS];
static unsigned function_count;

/* OWNER_UNKNOWN with an exception set. */
static code_owner owner_of(PyObject *frame)
{
    PyObject *code = code_of(frame);
    for (int i = 0; i < KNOWN_FUNCTIONS; i++) {
        if (functions[i].code == code)
            return functions[i].owner;
    }
    PyObject *file = file_of(frame), *owner = remembered(&owners, file, helper.owner_of_frame, frame, NULL);
    Py_XDECREF(file);
    if (!owner)
        return OWNER_UNKNOWN;
    unsigned i = function_count++ % KNOWN_FUNCTIONS;
    Py_XDECREF(functions[i].code);
    functions[i].code = Py_NewRef(code);
    return functions[i].owner = (code_owner)bridge_integer(owner, OWNER_LIBRARY);
}

/* Takes over the reference. NULL past the outermost frame. */
static PyObject *caller_of(PyObject *frame)
{
    PyObject *caller = PyObject_GetAttr(frame, attribute.f_back);
    Py_DECREF(frame);
    if (caller == Py_None)
        Py_CLEAR(caller);
    return caller;
}

static PyObject *innermost_frame(void)
{
    return Py_XNewRef((PyObject *)PyEval_GetFrame());
}

static int line_of(PyObject *frame)
{
    return PyFrame_GetLineNumber((PyFrameObject *)frame);
}

static PyObject *site_of(PyObject *frame, PyObject *within)
{
    PyObject *key = within && within != frame
                        ? Py_BuildValue("(NiNi)", file_of(frame), line_of(frame), file_of(within), line_of(within))
                        : Py_BuildValue("(Ni)", file_of(frame), line_of(frame));
    PyObject *site = remembered(&sites, key, helper.name_frame, frame, within == frame ? NULL : within);
    Py_XDECREF(key);
    return site;
}

/* The calls of a loop mostly come from the same few instructions, which saves finding their lines. */
enum { KNOWN_CALLS = 16 };

typedef struct {
    PyObject *code; /* NULL for no frame */
    long long offset;
} instruction;

static struct {
    instruction own, within;
    PyObject *site;
} calls[KNOWN_CALLS];
static unsigned call_count;

static long long offset_in(PyObject *frame)
{
    return bridge_integer(PyObject_GetAttr(frame, attribute.f_lasti), 0);
}

static instruction running_in(PyObject *frame)
{
    return frame ? (instruction){code_of(frame), offset_in(frame)} : (instruction){0};
}

static bool is_same(instruction a, instruction b)
{
    return a.code == b.code && a.offset == b.offset;
}

static void keep_call(instruction own, instruction within, PyObject *site)
{
    unsigned i = call_count++ % KNOWN_CALLS;
    Py_XINCREF(own.code);
    Py_XINCREF(within.code);
    Py_XDECREF(calls[i].own.code);
    Py_XDECREF(calls[i].within.code);
    Py_XDECREF(calls[i].site);
    calls[i].own = own;
    calls[i].within = within;
    calls[i].site = Py_XNewRef(site);
}

static PyObject *site_of_call(PyObject *frame, PyObject *library_frame)
{
    instruction own = running_in(frame), within = running_in(library_frame);
    for (int i = 0; i < KNOWN_CALLS; i++) {
        if (is_same(calls[i].own, own) && is_same(calls[i].within, within))
            return Py_NewRef(calls[i].site);
    }
    PyObject *site = site_of(frame, library_frame);
    if (site)
        keep_call(own, within, site);
    return site;
}

/* A trainer that is itself an installed package has no frame of the user's, and then counts as theirs. */
PyObject *stack_find_user_site(void)
{
    PyObject *frame = innermost_frame(), *installed = NULL, *within = NULL;
    code_owner within_owner = OWNER_LIBRARY;
    for (; frame; frame = caller_of(frame)) {
        code_owner owner = owner_of(frame);
        if (owner == OWNER_USER || owner == OWNER_UNKNOWN)
            break;
        if (owner > within_owner && (!within || (within_owner == OWNER_LAUNCHER))) {
            Py_XDECREF(within);
            within = Py_NewRef(frame);
            within_owner = owner;
        }
        if (owner == OWNER_INSTALLED && !installed)
            installed = Py_NewRef(frame);
    }
    PyObject *chosen = frame ? frame : installed;
    PyObject *site = PyErr_Occurred() ? NULL : chosen ? site_of_call(chosen, within) : PyLong_FromLong(0);
    Py_XDECREF(frame);
    Py_XDECREF(installed);
    Py_XDECREF(within);
    return site;
}

void stack_forget(void)
{
    Py_CLEAR(sites);
    for (int i = 0; i < KNOWN_CALLS; i++)
        keep_call((instruction){0}, (instruction){0}, NULL);
}

int stack_user_site(void)
{
    static bridge_part part = {"Finding the script's lines", GS_NONE, false};
    PyObject *site = part.off ? NULL : stack_find_user_site();
    if (!site && !part.off)
        bridge_fail(&part);
    return (int)bridge_integer(site, 0);
}

PyObject *stack_hash(void)
{
    long long mixed = 0;
    for (PyObject *frame = innermost_frame(); frame; frame = caller_of(frame)) {
        code_owner owner = owner_of(frame);
        if (owner == OWNER_UNKNOWN) {
            Py_DECREF(frame);
            break;
        }
        if (owner == OWNER_USER)
            mixed = (mixed * HASH_FACTOR + offset_in(frame)) & HASH_MASK;
    }
    return PyErr_Occurred() ? NULL : PyLong_FromLongLong(mixed);
}

PyObject *stack_called_directly(long own_frames)
{
    PyObject *frame = innermost_frame();
    while (frame && (own_frames-- > 0 || code_of(frame) == helper.relay_code))
        frame = caller_of(frame);
    code_owner owner = frame ? owner_of(frame) : OWNER_LIBRARY;
    Py_XDECREF(frame);
    return PyErr_Occurred() ? NULL : PyBool_FromLong(owner >= OWNER_INSTALLED);
}

static PyObject *py_user_site(PyObject *self, PyObject *unused)
{
    return stack_find_user_site();
}

/* Only the handler's own frame lies between. */
static PyObject *py_called_directly(PyObject *self, PyObject *unused)
{
    return stack_called_directly(1);
}

PyMethodDef stack_functions[] = {
    {"user_site", py_user_site, METH_NOARGS, NULL},
    {"called_directly", py_called_directly, METH_NOARGS, NULL},
    {0},
};
