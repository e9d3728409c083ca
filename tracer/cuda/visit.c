/* Finds the context of a stream, and enters and leaves it. Never creates one: that takes hundreds of megabytes. */
#include "tracer/cuda/visit.h"

#include <stdint.h>

static bool device_of_memory(const void *data, CUdevice *device)
{
    int ordinal;
    if (gs_driver.cuPointerGetAttribute(&ordinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, (uintptr_t)data) == CUDA_SUCCESS)
        return GS_CUDA(cuDeviceGet, device, ordinal);
    gs_cuda_fail("A tensor that was said to be in CUDA memory is not.");
    return false;
}

bool gs_context_holds(const gs_context *context, gs_cuda_array array)
{
    CUdevice device;
    if (array.count == 0)
        return true;
    if (!device_of_memory(array.data, &device))
        return false;
    if (device != context->device)
        return gs_cuda_fail("A tensor is on CUDA device %d, but its stream is on device %d.", device, context->device);
    const char *last = (const char *)array.data + array.count * gs_dtype_size(array.dtype) - 1;
    return (device_of_memory(last, &device) && device == context->device) ||
           gs_cuda_fail("A CUDA tensor ends outside its device's memory: check its count.");
}

/* The trainer's own reference keeps the handle valid. */
static bool primary_context(CUdevice device, CUcontext *handle)
{
    unsigned flags;
    int active;
    if (!GS_CUDA(cuDevicePrimaryCtxGetState, device, &flags, &active))
        return false;
    if (!active)
        return gs_cuda_fail("CUDA device %d has no context that this thread can use.", device);
    return GS_CUDA(cuDevicePrimaryCtxRetain, handle, device) && GS_CUDA(cuDevicePrimaryCtxRelease, device);
}

static bool find_context(CUstream stream, int ordinal, const void *data, CUcontext *handle)
{
    if (stream && stream != CU_STREAM_LEGACY && stream != CU_STREAM_PER_THREAD)
        return GS_CUDA(cuStreamGetCtx, stream, handle);
    CUdevice wanted, current;
    if (!GS_CUDA(cuCtxGetCurrent, handle))
        return false;
    if (ordinal < 0)
        return *handle || (device_of_memory(data, &wanted) && primary_context(wanted, handle));
    if (!GS_CUDA(cuDeviceGet, &wanted, ordinal) || (*handle && !GS_CUDA(cuCtxGetDevice, &current)))
        return false;
    return (*handle && current == wanted) || primary_context(wanted, handle);
}

static bool enter(gs_visit *visit, CUcontext handle, CUstream stream, bool relaxes)
{
    CUcontext current;
    *visit = (gs_visit){.stream = stream, .capture_mode = CU_STREAM_CAPTURE_MODE_RELAXED, .relaxed = relaxes};
    if (!GS_CUDA(cuCtxGetCurrent, &current) ||
        (relaxes && !GS_CUDA(cuThreadExchangeStreamCaptureMode, &visit->capture_mode)))
        return false;
    visit->entered = true;
    if (current == handle)
        return true;
    visit->pushed = GS_CUDA(cuCtxPushCurrent, handle);
    if (!visit->pushed)
        gs_leave(visit);
    return visit->pushed;
}

void gs_leave(gs_visit *visit)
{
    CUcontext popped;
    if (!visit->entered)
        return;
    visit->entered = false;
    if (visit->pushed)
        GS_CUDA(cuCtxPopCurrent, &popped);
    if (visit->relaxed)
        GS_CUDA(cuThreadExchangeStreamCaptureMode, &visit->capture_mode);
}

gs_arrival gs_stream_state(CUstream stream)
{
    CUstreamCaptureStatus status;
    CUresult result = gs_driver.cuStreamIsCapturing(stream, &status);
    if (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) /* the legacy stream, while a blocking one is capturing */
        return GS_CAPTURING;
    if (!gs_cuda_check(result, "cuStreamIsCapturing"))
        return GS_UNREACHABLE;
    return status == CU_STREAM_CAPTURE_STATUS_NONE ? GS_VISITING : GS_CAPTURING;
}

gs_arrival gs_visit_stream(gs_visit *visit, CUstream stream, int device, const void *data)
{
    CUcontext handle = NULL;
    if (!gs_driver_load() || !find_context(stream, device, data, &handle) || !enter(visit, handle, stream, true))
        return GS_UNREACHABLE;
    gs_arrival arrival = gs_stream_state(stream);
    if (arrival == GS_VISITING) {
        visit->context = gs_context_of(handle);
        if (visit->context)
            return GS_VISITING;
        arrival = GS_UNREACHABLE;
    }
    gs_leave(visit);
    return arrival;
}

bool gs_visit_context(gs_visit *visit, gs_context *context, CUstream stream)
{
    bool entered = gs_context_alive(context) && enter(visit, context->handle, stream, true);
    visit->context = context;
    return entered;
}

bool gs_visit_to_launch(gs_visit *visit, gs_context *context, CUstream stream)
{
    visit->entered = false;
    bool entered = gs_context_alive(context) && enter(visit, context->handle, stream, false);
    visit->context = context;
    return entered;
}
