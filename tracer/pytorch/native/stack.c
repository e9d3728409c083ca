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

static PyObject *file_of(PyObject *frame)
{
    PyCodeObject *code = PyFrame_GetCode((PyFrameObject *)frame);
    PyObject *file = PyObject_GetAttr((PyObject *)code, attribute.co_filename);
    Py_DECREF(code);
    return file;
}

/* OWNER_UNKNOWN with an exception set. */
static code_owner owner_of(PyObject *frame)
{
    PyObject *file = file_of(frame), *owner = remembered(&owners, file, helper.owner_of_frame, frame, NULL);
    Py_XDECREF(file);
    return owner ? (code_owner)bridge_integer(owner, OWNER_LIBRARY) : OWNER_UNKNOWN;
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

/* A trainer that is itself an installed package has no frame of the user's, and then counts as theirs. */
PyObject *stack_find_user_site(void)
{
    PyObject *frame = innermost_frame(), *installed = NULL, *within = NULL;
    code_owner within_owner = OWNER_LIBRARY;
    for (; frame; frame = caller_of(frame)) {
        code_owner owner = owner_of(frame);
        if (owner == OWNER_USER || owner == OWNER_UNKNOWN)
            break;
        if (owner > within_owner && (!within || (within_owner == OWNER_LAUNCHER && owner == OWNER_FRAMEWORK))) {
            Py_XDECREF(within);
            within = Py_NewRef(frame);
            within_owner = owner;
        }
        if (owner == OWNER_INSTALLED && !installed)
            installed = Py_NewRef(frame);
    }
    PyObject *chosen = frame ? frame : installed;
    PyObject *site = PyErr_Occurred() ? NULL : chosen ? site_of(chosen, within) : PyLong_FromLong(0);
    Py_XDECREF(frame);
    Py_XDECREF(installed);
    Py_XDECREF(within);
    return site;
}

void stack_forget(void)
{
    Py_CLEAR(sites);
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
            mixed = (mixed * HASH_FACTOR + bridge_integer(PyObject_GetAttr(frame, attribute.f_lasti), 0)) & HASH_MASK;
    }
    return PyErr_Occurred() ? NULL : PyLong_FromLongLong(mixed);
}

static bool is_relay(PyObject *frame)
{
    PyCodeObject *code = PyFrame_GetCode((PyFrameObject *)frame);
    Py_DECREF(code);
    return (PyObject *)code == helper.relay_code;
}

PyObject *stack_called_directly(long own_frames)
{
    PyObject *frame = innermost_frame();
    while (frame && (own_frames-- > 0 || is_relay(frame)))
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
