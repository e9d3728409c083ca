/* Reads a torch tensor's layout without linking libtorch, and hands it to the backend that can probe it. */
#ifndef GS_TENSOR_H
#define GS_TENSOR_H

#include "tracer/pytorch/native/bridge.h"
#include "tracer/runtime/recorder.h"

typedef enum { ON_HOST, ON_CUDA, ON_OTHER_DEVICE } tensor_place;

typedef struct {
    PyObject *plain;  /* a dense tensor of torch's own type that holds the values; owned */
    PyObject *object; /* as it was given; borrowed */
    bool is_copy;     /* its memory goes with `plain`, so a backend that keeps only the address cannot have it */
    /* For the caller to set. */
    bool is_fresh; /* a kernel has just written all of it, so its storage can at worst have been freed since */
    gs_gating gating;

    gs_tensor layout;
    int64_t shape[GS_MAX_DIMS], strides[GS_MAX_DIMS];
    int64_t count;
    tensor_place place;
    int device;
} tensor_view;

void tensor_install(const gs_backend *(*for_cuda)(void));

/* Leaves a note if CUDA probes were lost after they had been accepted. */
void tensor_finish(void);

static inline bool tensor_check(PyObject *object)
{
    return PyObject_TypeCheck(object, (PyTypeObject *)helper.tensor_type);
}

static inline bool tensor_is_parameter(PyObject *object)
{
    return PyObject_TypeCheck(object, (PyTypeObject *)helper.parameter_type);
}

/* Opens a dense host tensor of torch's own type without any call into Python; false for all else. Needs no closing. */
bool tensor_peek(PyObject *object, tensor_view *view);

/* False for anything but a floating-point tensor whose values can be had. A complex one is opened as its real and
 * imaginary parts, along one more dimension. */
bool tensor_open(PyObject *object, tensor_view *view);

/* The same, but false for a complex one. */
bool tensor_open_real(PyObject *object, tensor_view *view);

void tensor_close(tensor_view *view);

/* Asks for the start of a host tensor. The kernel looks ahead by itself, but not into the next tensor. */
void tensor_prefetch(const tensor_view *view);

/* Not if its storage has been freed or shrunk. */
bool tensor_is_readable(const tensor_view *view);

/* 0 if it cannot be read. */
gs_ticket tensor_probe(const tensor_view *view, gs_pass pass);

/* A tensor or a Python number; anything else gives 0. */
gs_ticket tensor_probe_object(PyObject *object, gs_pass pass);

/* For a gradient in the middle of a backward pass, whose storage must not be asked for: that would keep autograd from
 * adding to it in place. */
gs_ticket tensor_probe_gradient(PyObject *gradient);

/* Torch's own Tensor.grad, which grad_access.c has hooked. */
extern const PyGetSetDef *tensor_grad_property;

/* Unnoticed by that hook; NULL for None. */
PyObject *tensor_gradient(PyObject *tensor);

bool tensor_requires_grad(const tensor_view *view);

/* Where its storage begins, or NULL. */
const void *tensor_storage(const tensor_view *view);

/* Rises with each change in place; -1 if the tensor keeps no count. */
long long tensor_version(PyObject *tensor);

/* Enough to know a tensor again. Torch cannot swap a tensor that has a weak reference, so its storage gets that. */
typedef struct {
    const PyObject *address;
    PyObject *storage; /* weak; NULL if nothing is remembered */
    long long data, version;
} tensor_memory;

/* These take any tensor of torch's own type. */
void tensor_remember(tensor_memory *memory, PyObject *tensor);
bool tensor_is_remembered(const tensor_memory *memory, PyObject *tensor);
void tensor_forget(tensor_memory *memory);

/* Whether it is the very tensor that was remembered last, and unchanged. Remembers it either way. */
bool tensor_recurs(tensor_memory *last, PyObject *tensor);

#endif
