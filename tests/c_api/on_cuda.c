/* The toy's tensors, mirrored in the memory of the driver double, on a stream of their own. */
#include "tests/c_api/toy.h"

#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>

static CUmodule no_code; /* in the double, any function of it is a kernel that does nothing */

static void check(CUresult result)
{
    if (result != CUDA_SUCCESS) {
        fprintf(stderr, "The toy's own CUDA call failed.\n");
        exit(EXIT_FAILURE);
    }
}

void toy_place(toy *net)
{
    CUcontext context;
    CUstream stream;
    CUdeviceptr copy;
    check(cuInit(0));
    check(cuDevicePrimaryCtxRetain(&context, 0));
    check(cuCtxSetCurrent(context));
    check(cuModuleLoadData(&no_code, "no fatbin"));
    check(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    check(cuMemAlloc(&copy, sizeof net->at));
    net->stream = stream;
    net->device_copy = (void *)(uintptr_t)copy; // NOLINT(performance-no-int-to-ptr)
}

gstrace_tensor toy_tensor(const toy *net, const void *part, gstrace_dtype dtype, size_t count)
{
    ptrdiff_t offset = (const char *)part - (const char *)&net->at;
    return gstrace_cuda((char *)net->device_copy + offset, dtype, count, net->stream);
}

void toy_fetch(toy *net)
{
    check(cuStreamSynchronize(net->stream));
    check(cuMemcpyDtoH(&net->at, (uintptr_t)net->device_copy, sizeof net->at));
}

void toy_store(toy *net, const char *kernel)
{
    CUfunction function;
    if (kernel) {
        check(cuModuleGetFunction(&function, no_code, kernel));
        check(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, net->stream, NULL, NULL));
    }
    check(cuStreamSynchronize(net->stream));
    check(cuMemcpyHtoD((uintptr_t)net->device_copy, &net->at, sizeof net->at));
    check(cuStreamSynchronize(NULL));
}
