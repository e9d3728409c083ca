/* A stretch of C that reads Python objects, without a check or a release after each.
 *
 * What these functions give is borrowed until work_end. The first exception is kept until then, and from there on they
 * do nothing and give NULL, as they do when given NULL. So check work_failed before acting on what was read. */
#ifndef GS_WORK_H
#define GS_WORK_H

#include "tracer/pytorch/native/bridge.h"

enum { WORK_HELD_AT_HAND = 24 };

/* Begins zeroed, and is so again after work_end. */
typedef struct {
    PyObject *error, *more_held;
    int held_count;
    PyObject *held[WORK_HELD_AT_HAND];
} work;

/* False, with the exception set again, if there was one. */
bool work_end(work *w);

static inline bool work_failed(const work *w)
{
    return w->error != NULL;
}

/* Takes over a new reference, or with NULL the exception. */
PyObject *work_hold(work *w, PyObject *result);

PyObject *work_get(work *w, PyObject *object, PyObject *name);

/* The same, but it is no failure if the attribute is missing, or raises `excused`. */
PyObject *work_find(work *w, PyObject *object, PyObject *name, PyObject *excused);

/* From the object's own dict, so that no code of its class runs. NULL if it is not there. */
PyObject *work_own(work *w, PyObject *object, PyObject *name);

PyObject *work_item(work *w, PyObject *sequence, Py_ssize_t index);
PyObject *work_method(work *w, PyObject *object, PyObject *name);

/* The format is that of Py_BuildValue, for a tuple. Give no "N", which a failed work would leak. */
PyObject *work_call(work *w, PyObject *callable, const char *format, ...);

/* 0 for NULL. A number past 63 bits wraps round. */
long long work_integer(work *w, PyObject *number);
bool work_is_true(work *w, PyObject *value);

static inline PyObject *unless_none(PyObject *value)
{
    return value == Py_None ? NULL : value;
}

static inline PyObject *or_none(PyObject *value)
{
    return value ? value : Py_None;
}

#endif
