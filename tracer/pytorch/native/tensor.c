#include "tracer/pytorch/native/tensor.h"

#include "tracer/cuda/cuda.h"
#include "tracer/pytorch/native/torch_backend.h"
#include "tracer/runtime/recorder.h"

/* DLPack's DLTensor and exchange table, major version 1. Torch offers the table from 2.10 on; one call through it
 * replaces six attribute reads. */
typedef struct {
    void *data;
    int32_t device_type, device_id;
    int32_t ndim;
    uint8_t type_code, bits;
    uint16_t lanes;
    int64_t *shape, *strides;
    uint64_t byte_offset;
} dl_tensor;

typedef struct {
    uint32_t major, minor;
    void *previous, *allocator, *managed_from_object, *managed_to_object;
    int (*view_of_object)(void *object, dl_tensor *out);
} dl_exchange;

enum { DL_CPU = 1, DL_CUDA = 2, DL_CUDA_HOST = 3, DL_FLOAT = 2, DL_BFLOAT = 4, DL_COMPLEX = 5 };
enum { SMALLEST_PAGE = 4096, CACHE_LINE = 64, PREFETCHED_BYTES = 1024 };

/* The address of a tensor whose storage has been freed is its offset, which is less than this. */
static const uintptr_t LARGEST_OFFSET = (uintptr_t)1 << 40;

typedef enum { READ, NOT_FLOAT, COMPLEX, NOT_PLAIN } reading;

static int (*view_of_object)(void *object, dl_tensor *out);
const PyGetSetDef *tensor_grad_property;
static const gs_backend *(*cuda_backend)(void);
static bool used_cuda;
static bridge_part unwrapping = {"Reading sparse tensors and tensor subclasses", GS_NONE, false};

void tensor_install(const gs_backend *(*for_cuda)(void))
{
    cuda_backend = for_cuda;
    const char *name = "dlpack_exchange_api";
    const dl_exchange *table =
        PyCapsule_IsValid(helper.exchange_api, name) ? PyCapsule_GetPointer(helper.exchange_api, name) : NULL;
    view_of_object = table && table->major == 1 ? table->view_of_object : NULL;
    gs_cuda_set_pause(bridge_pause);
}

static reading read_through_dlpack(PyObject *tensor, tensor_view *view)
{
    dl_tensor found;
    if (view_of_object(tensor, &found) != 0 || found.ndim > GS_MAX_DIMS || (found.ndim > 0 && !found.strides))
        return NOT_PLAIN;
    if (found.type_code == DL_BFLOAT)
        view->layout.dtype = GS_BF16;
    else if (found.type_code == DL_FLOAT && found.bits >= 16)
        view->layout.dtype = found.bits == 16 ? GS_F16 : found.bits == 32 ? GS_F32 : GS_F64;
    else
        return found.type_code == DL_COMPLEX ? COMPLEX : NOT_FLOAT;
    view->layout.data = found.data ? (char *)found.data + found.byte_offset : NULL;
    view->layout.ndim = found.ndim;
    for (int i = 0; i < found.ndim; i++) {
        view->shape[i] = found.shape[i];
        view->strides[i] = found.strides[i];
    }
    bool on_host = found.device_type == DL_CPU || found.device_type == DL_CUDA_HOST;
    view->place = on_host ? ON_HOST : found.device_type == DL_CUDA ? ON_CUDA : ON_OTHER_DEVICE;
    view->device = found.device_id;
    return READ;
}

static int read_sizes(PyObject *tuple, int64_t *sizes)
{
    Py_ssize_t count = tuple ? PyTuple_Size(tuple) : -1;
    for (Py_ssize_t i = 0; i < count && count <= GS_MAX_DIMS; i++)
        sizes[i] = PyLong_AsLongLong(PyTuple_GetItem(tuple, i));
    Py_XDECREF(tuple);
    return count > GS_MAX_DIMS || PyErr_Occurred() ? -1 : (int)count;
}

static bool has_attribute_value(PyObject *tensor, PyObject *name, PyObject *expected)
{
    PyObject *value = PyObject_GetAttr(tensor, name);
    Py_XDECREF(value);
    return value == expected;
}

static reading read_through_attributes(PyObject *tensor, tensor_view *view)
{
    PyObject *dtype = PyObject_GetAttr(tensor, attribute.dtype);
    Py_XDECREF(dtype);
    int index = GS_F16;
    while (index <= GS_F64 && PyTuple_GetItem(helper.float_types, index) != dtype)
        index++;
    if (index > GS_F64)
        return dtype && has_attribute_value(dtype, attribute.is_complex, Py_True) ? COMPLEX : NOT_FLOAT;
    view->layout.dtype = (gs_dtype)index;
    if (!has_attribute_value(tensor, attribute.layout, helper.strided))
        return NOT_PLAIN;
    view->layout.ndim = read_sizes(PyObject_GetAttr(tensor, attribute.shape), view->shape);
    if (view->layout.ndim < 0 || read_sizes(bridge_method(tensor, attribute.stride), view->strides) < 0)
        return NOT_PLAIN;
    view->place = has_attribute_value(tensor, attribute.is_cpu, Py_True)    ? ON_HOST
                  : has_attribute_value(tensor, attribute.is_cuda, Py_True) ? ON_CUDA
                                                                            : ON_OTHER_DEVICE;
    if (view->place == ON_CUDA)
        view->device = (int)bridge_integer(bridge_method(tensor, attribute.get_device), 0);
    PyObject *address =
        view->place == ON_OTHER_DEVICE ? NULL : PyObject_CallFunctionObjArgs(helper.data_ptr, tensor, NULL);
    view->layout.data = address ? PyLong_AsVoidPtr(address) : NULL;
    Py_XDECREF(address);
    return PyErr_Occurred() ? NOT_PLAIN : READ;
}

static reading read_plain(PyObject *tensor, tensor_view *view)
{
    reading result = view_of_object ? read_through_dlpack(tensor, view) : read_through_attributes(tensor, view);
    if (result != READ)
        PyErr_Clear();
    return result;
}

static void describe_as(PyObject *object, bool is_copy, tensor_view *view)
{
    view->object = object;
    view->gating = GS_OPENS_GATE;
    view->is_fresh = false;
    view->is_copy = is_copy;
    view->layout.shape = view->shape;
    view->layout.strides = view->strides;
    view->count = 1;
    for (int i = 0; i < view->layout.ndim; i++)
        view->count *= view->shape[i];
}

static bool open_parts(PyObject *object, tensor_view *view)
{
    PyObject *parts = bridge_call(&unwrapping, helper.as_real, "(O)", object);
    if (!parts || parts == Py_None || read_plain(parts, view) != READ) {
        Py_XDECREF(parts);
        return false;
    }
    view->plain = parts;
    describe_as(object, false, view);
    return true;
}

static bool open_view(PyObject *object, bool takes_complex, tensor_view *view)
{
    PyObject *type = (PyObject *)Py_TYPE(object);
    bool exact = type == helper.tensor_type || type == helper.parameter_type;
    reading result = exact ? read_plain(object, view) : tensor_check(object) ? NOT_PLAIN : NOT_FLOAT;
    if (result == NOT_FLOAT || result == COMPLEX)
        return result == COMPLEX && takes_complex && open_parts(object, view);
    view->plain = result == READ ? Py_NewRef(object) : bridge_call(&unwrapping, helper.plain_tensor, "(O)", object);
    if (result == NOT_PLAIN && (!view->plain || view->plain == Py_None || read_plain(view->plain, view) != READ)) {
        Py_XDECREF(view->plain);
        return false;
    }
    describe_as(object, exact && result == NOT_PLAIN, view);
    return true;
}

bool tensor_open(PyObject *object, tensor_view *view)
{
    return open_view(object, true, view);
}

bool tensor_open_real(PyObject *object, tensor_view *view)
{
    return open_view(object, false, view);
}

bool tensor_peek(PyObject *object, tensor_view *view)
{
    if (!view_of_object || (PyObject *)Py_TYPE(object) != helper.tensor_type || read_plain(object, view) != READ)
        return false;
    describe_as(object, false, view);
    view->plain = object;
    return view->place == ON_HOST && (uintptr_t)view->layout.data >= LARGEST_OFFSET;
}

void tensor_close(tensor_view *view)
{
    Py_DECREF(view->plain);
}

void tensor_prefetch(const tensor_view *view)
{
    size_t bytes =
        view->place == ON_HOST && view->layout.data ? (size_t)view->count * gs_dtype_size(view->layout.dtype) : 0;
    for (size_t at = 0; at < bytes && at < PREFETCHED_BYTES; at += CACHE_LINE)
        __builtin_prefetch((const char *)view->layout.data + at);
}

static long long storage_offset(const tensor_view *view)
{
    return bridge_integer(bridge_method(view->plain, attribute.storage_offset), -1);
}

/* Autograd's own zeros and a functionalized tensor have none, and the address of a view of them is just its offset. */
static bool has_memory(const tensor_view *view, int64_t offset)
{
    size_t before = (size_t)offset * gs_dtype_size(view->layout.dtype);
    return view->place == ON_OTHER_DEVICE || (uintptr_t)view->layout.data > before;
}

/* A tensor keeps its shape, and the offset in its address, when its storage is freed or shrunk. */
static bool storage_covers(const tensor_view *view)
{
    size_t size = gs_dtype_size(view->layout.dtype);
    int64_t span = 1, offset = storage_offset(view);
    for (int i = 0; i < view->layout.ndim; i++) {
        if (view->strides[i] < 0)
            return false;
        span += (view->shape[i] - 1) * view->strides[i];
    }
    if (offset < 0 || !has_memory(view, offset))
        return false;
    /* Asking for the storage costs more than a small probe, and a read in an allocation's first page cannot fault. */
    if (view->place == ON_HOST && offset == 0 &&
        (uintptr_t)view->layout.data % SMALLEST_PAGE + (size_t)span * size <= SMALLEST_PAGE)
        return true;
    PyObject *storage = bridge_method(view->plain, attribute.untyped_storage);
    long long bytes = bridge_integer(storage ? bridge_method(storage, attribute.nbytes) : NULL, 0);
    Py_XDECREF(storage);
    return (offset + span) * (int64_t)size <= bytes;
}

static void note_cuda_problem(void)
{
    static const char *noted;
    const char *problem = gs_cuda_problem();
    if (!problem || problem == noted)
        return;
    const char *way_out = " From then on CUDA tensors were read with torch ops, which is slower.";
    gs_note("%s%s", problem, gs_cuda_is_breakdown(problem) ? "" : way_out);
    noted = problem;
}

void tensor_finish(void)
{
    gs_probe_wait();
    if (used_cuda)
        note_cuda_problem();
}

static gs_ticket probe_on_cuda(gs_request *request)
{
    const gs_backend *backend = helper.raw_stream == Py_None ? NULL : cuda_backend();
    long long stream =
        backend ? bridge_integer(PyObject_CallFunction(helper.raw_stream, "i", request->device), -1) : -1;
    request->stream = (void *)(uintptr_t)stream; // NOLINT(performance-no-int-to-ptr)
    gs_ticket ticket = stream == -1 ? 0 : gs_probe(backend, request);
    used_cuda = helper.raw_stream != Py_None;
    if (!ticket && used_cuda)
        note_cuda_problem();
    return ticket;
}

static gs_ticket probe(const tensor_view *view, gs_pass pass)
{
    gs_request request = {
        .tensor = view->layout, .pass = pass, .device = view->device, .object = view->plain, .gating = view->gating};
    if (view->count == 0)
        return gs_probe(NULL, &request);
    if (view->place == ON_HOST && gs_chosen_backend != GS_BACKEND_TORCH)
        return gs_probe(NULL, &request);
    if (gs_chosen_backend == GS_BACKEND_CPU) {
        gs_note("Tensors on a device were not read, because the backend was set to cpu.");
        return 0;
    }
    bool for_our_kernel = view->place == ON_CUDA && gs_chosen_backend != GS_BACKEND_TORCH && !view->is_copy;
    gs_ticket ticket = for_our_kernel ? probe_on_cuda(&request) : 0;
    return ticket ? ticket : gs_probe(&torch_backend, &request);
}

bool tensor_is_readable(const tensor_view *view)
{
    bool has_an_address = (uintptr_t)view->layout.data >= LARGEST_OFFSET && view->place == ON_HOST;
    return view->count == 0 || (view->is_fresh && has_an_address) || storage_covers(view);
}

gs_ticket tensor_probe(const tensor_view *view, gs_pass pass)
{
    return tensor_is_readable(view) ? probe(view, pass) : 0;
}

gs_ticket tensor_probe_gradient(PyObject *gradient)
{
    tensor_view view;
    if (!tensor_open(gradient, &view))
        return 0;
    gs_ticket ticket = view.count == 0 || has_memory(&view, storage_offset(&view)) ? probe(&view, GS_PASS_PEAK) : 0;
    tensor_close(&view);
    return ticket;
}

gs_ticket tensor_probe_object(PyObject *object, gs_pass pass)
{
    if (PyFloat_Check(object) || PyLong_Check(object)) {
        double number = PyFloat_AsDouble(object);
        PyErr_Clear();
        return gs_probe_number(number);
    }
    tensor_view view;
    if (!tensor_open(object, &view))
        return 0;
    gs_ticket ticket = tensor_probe(&view, pass);
    tensor_close(&view);
    return ticket;
}

PyObject *tensor_gradient(PyObject *tensor)
{
    PyObject *gradient = tensor_grad_property->get(tensor, tensor_grad_property->closure);
    if (!gradient)
        PyErr_Clear();
    else if (gradient == Py_None)
        Py_CLEAR(gradient);
    return gradient;
}

bool tensor_requires_grad(const tensor_view *view)
{
    bridge_shield shield = view->plain == view->object ? bridge_enter_for_plain_tensors() : bridge_enter();
    bool required = bridge_is_true(PyObject_GetAttr(view->object, attribute.requires_grad));
    bridge_leave(shield);
    return required;
}

const void *tensor_storage(const tensor_view *view)
{
    long long offset = view->layout.data ? storage_offset(view) : -1;
    return offset < 0 ? NULL : (const char *)view->layout.data - (size_t)offset * gs_dtype_size(view->layout.dtype);
}

long long tensor_version(PyObject *tensor)
{
    return bridge_integer(PyObject_GetAttr(tensor, attribute._version), -1);
}

static long long address_of_data(PyObject *tensor)
{
    return bridge_integer(PyObject_CallFunctionObjArgs(helper.data_ptr, tensor, NULL), 0);
}

void tensor_forget(tensor_memory *memory)
{
    Py_CLEAR(memory->storage);
}

void tensor_remember(tensor_memory *memory, PyObject *tensor)
{
    tensor_forget(memory);
    *memory = (tensor_memory){tensor, NULL, address_of_data(tensor), tensor_version(tensor)};
    PyObject *storage = memory->data && memory->version >= 0 ? bridge_method(tensor, attribute.untyped_storage) : NULL;
    memory->storage = storage ? PyWeakref_NewRef(storage, NULL) : NULL;
    Py_XDECREF(storage);
    PyErr_Clear();
}

/* While the storage lives, no other can have its memory. */
bool tensor_is_remembered(const tensor_memory *memory, PyObject *tensor)
{
    PyObject *storage = memory->storage && memory->address == tensor ? PyObject_CallNoArgs(memory->storage) : NULL;
    Py_XDECREF(storage);
    return storage && storage != Py_None && tensor_version(tensor) == memory->version &&
           address_of_data(tensor) == memory->data;
}

bool tensor_recurs(tensor_memory *last, PyObject *tensor)
{
    bool is_plain = (PyObject *)Py_TYPE(tensor) == helper.tensor_type;
    if (is_plain && tensor_is_remembered(last, tensor))
        return true;
    if (is_plain)
        tensor_remember(last, tensor);
    else
        tensor_forget(last);
    return false;
}
