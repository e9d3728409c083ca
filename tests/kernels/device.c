/* Every driver function is looked up at its call, so these programs start on a machine with no driver. */
#include "tests/kernels/device.h"

#include <stdio.h>
#include <stdlib.h>

/* What cuMemAlloc aligns to, at least. */
enum { ALIGNMENT = 256 };

void *device_symbol(const char *name)
{
    static void *_Atomic library;
    if (!library)
        library = dlopen("libcuda.so.1", RTLD_NOW);
    void *symbol = library ? dlsym(library, name) : NULL;
    device_require(symbol ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND, name);
    return symbol;
}

void device_require(CUresult result, const char *call)
{
    if (result == CUDA_SUCCESS)
        return;
    fprintf(stderr, "%s failed with error %d\n", call, (int)result);
    abort();
}

bool device_is_there(void)
{
    static gs_cuda_machine machine;
    gs_cuda_survey(&machine);
    const gs_cuda_device *first = machine.devices;
    const char *code = first->from_ptx ? "The kernels came from PTX." : "The kernels came as machine code.";
    if (machine.device_count == 0)
        printf("Did not run: there is no GPU. %s\n", machine.problem ? machine.problem : "");
    else
        printf("Device: %s, compute capability %d.%d. %s\n", first->name, first->major, first->minor,
               first->problem ? first->problem : code);
    return machine.device_count > 0;
}

CUcontext device_open(CUdevice device)
{
    CUcontext context;
    DEVICE(cuInit, 0);
    DEVICE(cuDevicePrimaryCtxRetain, &context, device);
    DEVICE(cuCtxSetCurrent, context);
    return context;
}

void device_close(CUdevice device)
{
    DEVICE(cuCtxSetCurrent, NULL);
    DEVICE(cuDevicePrimaryCtxRelease, device);
}

CUstream device_stream(void)
{
    CUstream stream;
    DEVICE(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    return stream;
}

void *device_copy(const void *host, size_t bytes)
{
    size_t before = ALIGNMENT + (uintptr_t)host % ALIGNMENT;
    CUdeviceptr start;
    DEVICE(cuMemAlloc, &start, before + bytes);
    DEVICE(cuMemsetD8Async, start, 0xff, before, NULL);
    if (bytes)
        DEVICE(cuMemcpyHtoD, start + before, host, bytes);
    DEVICE(cuStreamSynchronize, NULL);          /* the copy can return before its data has arrived */
    return (void *)(uintptr_t)(start + before); // NOLINT(performance-no-int-to-ptr)
}

void device_read(void *host, const void *copy, size_t bytes)
{
    DEVICE(cuCtxSynchronize, );
    if (bytes)
        DEVICE(cuMemcpyDtoH, host, (uintptr_t)copy, bytes);
}

void device_free(void *copy)
{
    DEVICE(cuMemFree, (uintptr_t)copy - ALIGNMENT - (uintptr_t)copy % ALIGNMENT);
}

bool device_submit(gs_cuda_array array, int device, CUstream stream, gs_ticket ticket)
{
    int64_t count = (int64_t)array.count, stride = 1;
    gs_request request = {.tensor = {array.data, array.dtype, 1, &count, &stride},
                          .pass = GS_PASS_FULL,
                          .device = device,
                          .stream = stream};
    return gs_cuda_backend()->submit(&request, ticket);
}
