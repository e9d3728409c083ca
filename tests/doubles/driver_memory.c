/* The driver double: memory. An allocation has exactly its size, so that ASan sees an access beyond it. */
#include "tests/doubles/driver.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { ALIGNMENT = 256, RUBBISH = 0xcd };

typedef struct allocation {
    struct allocation *next;
    CUcontext context;
    char *start;
    size_t bytes;
    unsigned long long id;
} allocation;

/* A copy from `source`, or without one a fill. */
typedef struct {
    void *target;
    const void *source;
    int fill;
    size_t bytes;
} transfer;

static allocation *allocations;

static void *host_address(CUdeviceptr address)
{
    return (void *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr)
}

static allocation **link_to(CUdeviceptr address)
{
    allocation **link = &allocations;
    while (*link && address - (uintptr_t)(*link)->start >= (*link)->bytes)
        link = &(*link)->next;
    return link;
}

static void release(allocation **link)
{
    allocation *released = *link;
    *link = released->next;
    free(released->start);
    free(released);
}

void free_memory_of(CUcontext context)
{
    for (allocation **link = &allocations; *link;) {
        if ((*link)->context == context)
            release(link);
        else
            link = &(*link)->next;
    }
}

CUresult cuMemHostAlloc(void **memory, size_t bytes, unsigned flags)
{
    DRIVER_CALL;
    (void)flags;
    require_capture_safety();
    if (bytes == 0)
        return CUDA_ERROR_INVALID_VALUE;
    if (failing || posix_memalign(memory, ALIGNMENT, bytes) != 0)
        return CUDA_ERROR_OUT_OF_MEMORY;
    cuda_double.allocations++;
    allocation *made = malloc(sizeof *made);
    *made = (allocation){allocations, current_context(), memset(*memory, RUBBISH, bytes), bytes, new_id()};
    allocations = made;
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes)
{
    void *memory = NULL;
    CUresult result = cuMemHostAlloc(&memory, bytes, 0);
    *address = (uintptr_t)memory;
    return result;
}

CUresult cuMemFree(CUdeviceptr address)
{
    DRIVER_CALL;
    if (failing)
        return INJECTED_ERROR;
    allocation **link = link_to(address);
    if (!*link)
        return CUDA_ERROR_INVALID_VALUE;
    finish_context((*link)->context);
    release(link);
    return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr address)
{
    DRIVER_CALL;
    bool wants_id = attribute == CU_POINTER_ATTRIBUTE_BUFFER_ID;
    require(wants_id || attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, "that attribute is not modelled");
    const allocation *found = *link_to(address);
    if (failing || !found)
        return failing ? INJECTED_ERROR : CUDA_ERROR_INVALID_VALUE;
    if (wants_id)
        *(unsigned long long *)value = found->id;
    else
        *(int *)value = found->context->device;
    return CUDA_SUCCESS;
}

static void run_transfer(void *data)
{
    const transfer *job = data;
    if (job->source)
        memcpy(job->target, job->source, job->bytes);
    else
        memset(job->target, job->fill, job->bytes);
}

static CUresult transfer_later(transfer job, CUstream stream)
{
    DRIVER_CALL;
    if (failing)
        return INJECTED_ERROR;
    enqueue(stream, run_transfer, memcpy(malloc(sizeof job), &job, sizeof job));
    return CUDA_SUCCESS;
}

static CUresult transfer_now(transfer job)
{
    DRIVER_CALL;
    if (failing)
        return INJECTED_ERROR;
    finish_context(current_context());
    run_transfer(&job);
    return CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr target, unsigned char fill, size_t bytes, CUstream stream)
{
    return transfer_later((transfer){.target = host_address(target), .fill = fill, .bytes = bytes}, stream);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr target, CUdeviceptr source, size_t bytes, CUstream stream)
{
    return transfer_later((transfer){host_address(target), host_address(source), .bytes = bytes}, stream);
}

CUresult cuMemcpyHtoD(CUdeviceptr target, const void *source, size_t bytes)
{
    return transfer_now((transfer){host_address(target), source, .bytes = bytes});
}

CUresult cuMemcpyDtoH(void *target, CUdeviceptr source, size_t bytes)
{
    return transfer_now((transfer){target, host_address(source), .bytes = bytes});
}
