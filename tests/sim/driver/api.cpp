/* The entry points of libcuda.so.1. Unlike the runtime's they never make a context current by themselves.
 *
 * Each is counted, and can be made to fail. They are stricter than CUDA where the product has promised more: work that
 * goes into a capture is a misuse here, and so is asking for an event that was never recorded. */
#include "tests/sim/driver/capture.h"
#include "tests/sim/driver/kernels.h"
#include "tests/sim/driver/memory.h"

using namespace sim;

constexpr CUresult INJECTED_ERROR = CUDA_ERROR_UNKNOWN;

static bool has_failed_an_assertion;

void cuda_double_fail_assertion()
{
    has_failed_an_assertion = true;
}

static bool is_to_fail()
{
    count("driver_calls");
    return cuda_double_fails();
}

/* A call that does nothing when it is made to fail. */
template <class Body> static CUresult call(Body body, const char *name = __builtin_FUNCTION())
{
    Call entered(name);
    if (has_failed_an_assertion && (std::string(name) == "cuEventQuery" || std::string(name) == "cuStreamIsCapturing"))
        return CUDA_ERROR_ASSERT;
    return is_to_fail() ? INJECTED_ERROR : enter(name, body);
}

/* A call that only undoes another takes effect even when it is made to fail: no caller could make up for it. */
template <class Body> static CUresult undoing_call(Body body, const char *name = __builtin_FUNCTION())
{
    Call entered(name);
    CUresult result = enter(name, body);
    return is_to_fail() ? INJECTED_ERROR : result;
}

static CUresult allocating_call(void **address, size_t size, Kind kind, const char *name = __builtin_FUNCTION())
{
    return enter(name, [&] {
        long since_chosen = ++cuda_double.allocations - cuda_double.fail_allocation;
        bool chosen = cuda_double.fail_allocation && since_chosen >= 0 && since_chosen < cuda_double.failed_allocations;
        return is_to_fail() || chosen ? CUDA_ERROR_OUT_OF_MEMORY : allocate(address, size, kind);
    });
}

static void *pointer(CUdeviceptr address)
{
    return reinterpret_cast<void *>(address);
}

static CUstream for_work(CUstream handle)
{
    CUstream stream = resolve(handle);
    require(stream->context == current_context(), CUDA_ERROR_INVALID_HANDLE, "used a stream of another context");
    require(!stream->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "put work into a graph capture");
    return stream;
}

static CUevent recorded(CUevent event)
{
    require(event->recorded, CUDA_ERROR_INVALID_HANDLE,
            "took an event that was never recorded for a sign of work done");
    return event;
}

/* Errors and devices */

CUresult cuGetErrorName(CUresult error, const char **name)
{
#define NAME(code) \
    case code:     \
        return *name = #code, CUDA_SUCCESS
    switch (error) {
        NAME(CUDA_ERROR_UNKNOWN);
        NAME(CUDA_ERROR_ASSERT);
        NAME(CUDA_ERROR_INVALID_PTX);
        NAME(CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
    default:
        return *name = nullptr, CUDA_ERROR_INVALID_VALUE;
    }
#undef NAME
}

CUresult cuGetErrorString(CUresult, const char **text)
{
    *text = "an error of the simulated GPU";
    return CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags)
{
    return call([&] { return flags ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS; });
}

CUresult cuDriverGetVersion(int *version)
{
    return call([&] { *version = cuda_double.version; });
}

CUresult cuDeviceGetCount(int *devices)
{
    return call([&] { *devices = device_count(); });
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    return call([&] {
        *device = ordinal;
        return is_device(ordinal) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
    });
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device)
{
    return call([&] { write_device_name(name, size, device); });
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    return call([&] { *value = device_attribute(attribute, device); });
}

/* Contexts */

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active)
{
    return call([&] {
        *flags = 0;
        *active = primary_context(device)->id != 0;
    });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    return call([&] { retain(*context = primary_context(device)); });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device)
{
    return undoing_call([&] { release(primary_context(device)); });
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
    return call([&] { *context = thread_context(); });
}

CUresult cuCtxSetCurrent(CUcontext context)
{
    return undoing_call([&] { thread_context() = context; });
}

CUresult cuCtxPushCurrent(CUcontext context)
{
    return call([&] { push_context(context); });
}

CUresult cuCtxPopCurrent(CUcontext *context)
{
    return undoing_call([&] {
        CUcontext popped = pop_context();
        if (context)
            *context = popped;
    });
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    return call([&] { *device = current_context()->device; });
}

CUresult cuCtxGetId(CUcontext context, unsigned long long *id)
{
    return call([&] {
        require(context->id, CUDA_ERROR_CONTEXT_IS_DESTROYED, "used the handle of a destroyed context");
        *id = context->id;
    });
}

CUresult cuCtxSynchronize()
{
    return call([&] { wait_for_context(current_context()); });
}

/* Memory */

CUresult cuMemAlloc(CUdeviceptr *address, size_t size)
{
    void *allocated = nullptr;
    CUresult result = allocating_call(&allocated, size, Kind::device);
    *address = reinterpret_cast<CUdeviceptr>(allocated);
    return result;
}

CUresult cuMemHostAlloc(void **address, size_t size, unsigned)
{
    return allocating_call(address, size, Kind::pinned);
}

CUresult cuMemFree(CUdeviceptr address)
{
    return call([&] { return free_memory(pointer(address)); });
}

CUresult cuMemFreeHost(void *address)
{
    return call([&] { return free_memory(address); });
}

CUresult cuMemGetInfo(size_t *free, size_t *total)
{
    return call([&] {
        *free = free_bytes(current_context());
        *total = DEVICE_BYTES;
    });
}

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr address)
{
    return call([&] {
        bool wants_id = attribute == CU_POINTER_ATTRIBUTE_BUFFER_ID;
        require(wants_id || attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CUDA_ERROR_NOT_SUPPORTED,
                "asked for an attribute that is not modelled");
        const Allocation *allocation = allocation_at(pointer(address));
        if (!allocation)
            return CUDA_ERROR_INVALID_VALUE;
        if (wants_id)
            *static_cast<unsigned long long *>(value) = allocation->id;
        else
            *static_cast<int *>(value) = allocation->context->device;
        return CUDA_SUCCESS;
    });
}

CUresult cuMemsetD8Async(CUdeviceptr target, unsigned char value, size_t size, CUstream stream)
{
    return call([&] { fill(for_work(stream), pointer(target), value, size); });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr target, CUdeviceptr source, size_t size, CUstream stream)
{
    return call([&] { copy(for_work(stream), pointer(target), pointer(source), size); });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr target, const void *source, size_t size, CUstream stream)
{
    return call([&] { copy(for_work(stream), pointer(target), source, size); });
}

CUresult cuMemcpyDtoHAsync(void *target, CUdeviceptr source, size_t size, CUstream stream)
{
    return call([&] { copy(for_work(stream), target, pointer(source), size); });
}

CUresult cuMemcpyHtoD(CUdeviceptr target, const void *source, size_t size)
{
    return call([&] { copy_now(pointer(target), source, size); });
}

CUresult cuMemcpyDtoH(void *target, CUdeviceptr source, size_t size)
{
    return call([&] { copy_now(target, pointer(source), size); });
}

/* Streams and captures */

CUresult cuStreamCreate(CUstream *stream, unsigned flags)
{
    return call([&] { *stream = new_stream(flags); });
}

CUresult cuStreamDestroy(CUstream stream)
{
    return undoing_call([&] { resolve(stream)->destroyed = true; });
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext *context)
{
    return call([&] { *context = resolve(stream)->context; });
}

CUresult cuStreamGetId(CUstream stream, unsigned long long *id)
{
    return call([&] { *id = resolve(stream)->id; });
}

CUresult cuStreamQuery(CUstream stream)
{
    return call([&] { return poll(resolve(stream)); });
}

CUresult cuStreamSynchronize(CUstream stream)
{
    return call([&] { wait_for(resolve(stream)); });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned)
{
    return call([&] { order_after(for_work(stream), recorded(event)); });
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode)
{
    return call([&] { begin_capture(resolve(stream), mode); });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph)
{
    return call([&] {
        *graph = end_capture(resolve(stream));
        return *graph ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    });
}

CUresult cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus *status)
{
    return call([&] {
        CUstream stream = resolve(handle);
        *status = capture_status(stream);
        return joins_a_capture_implicitly(stream) ? CUDA_ERROR_STREAM_CAPTURE_IMPLICIT : CUDA_SUCCESS;
    });
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    auto exchange = [&] { *mode = exchange_capture_mode(*mode); };
    return *mode == CU_STREAM_CAPTURE_MODE_GLOBAL ? undoing_call(exchange) : call(exchange);
}

void cuda_double_hang(CUstream stream)
{
    enter(__func__, [&] { hang(resolve(stream)); });
}

void cuda_double_resume()
{
    enter(__func__, resume);
}

/* Events */

CUresult cuEventCreate(CUevent *event, unsigned)
{
    return call([&] { *event = new_event(); });
}

CUresult cuEventDestroy(CUevent event)
{
    return undoing_call([&] { destroy(event); });
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
    return call([&] { record(event, for_work(stream)); });
}

CUresult cuEventQuery(CUevent event)
{
    return call([&] { return poll(recorded(event)); });
}

CUresult cuEventSynchronize(CUevent event)
{
    return call([&] { wait_for(recorded(event)); });
}

/* Modules and launches */

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    return call([&] { return load_module(module, image); });
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned, CUjit_option *, void **)
{
    return call([&] { return load_module(module, image); });
}

CUresult cuModuleUnload(CUmodule)
{
    return undoing_call(require_capture_safety);
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
    return call([&] { return find_function(function, module, name); });
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned blocks_y, unsigned blocks_z, unsigned threads,
                        unsigned threads_y, unsigned threads_z, unsigned shared_bytes, CUstream stream,
                        void **parameters, void **extra)
{
    if (cuda_double.on_launch)
        cuda_double.on_launch(name_of(function));
    return call([&] {
        require(blocks_y * blocks_z * threads_y * threads_z == 1 && !shared_bytes && !extra, CUDA_ERROR_NOT_SUPPORTED,
                "made a launch that is not modelled");
        launch(for_work(stream), function, blocks, threads, parameters);
    });
}

/* Only for the CUPTI double to hear of: nothing that the driver captures has work in it. */
CUresult cuGraphLaunch(CUgraphExec, CUstream)
{
    if (cuda_double.on_launch)
        cuda_double.on_launch(nullptr);
    return call([] {});
}
