/* The driver double: its controls, devices and contexts. */
#include "tests/doubles/driver.h"

#include <pthread.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>

enum { STACK_DEPTH = 8, HANDLE_POOL_BYTES = 16 << 20 };

cuda_double_controls cuda_double;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct CUctx_st primaries[CUDA_DOUBLE_DEVICES];
static _Thread_local CUcontext stack[STACK_DEPTH];
static _Thread_local int top;

static long setting(const char *name, long otherwise)
{
    const char *text = getenv(name);
    return text ? strtol(text, NULL, 10) : otherwise;
}

__attribute__((constructor)) static void read_settings(void)
{
    cuda_double.fail_at = setting("CUDA_DOUBLE_FAIL_AT", 0);
    cuda_double.version = setting("CUDA_DOUBLE_VERSION", CUDA_VERSION);
    cuda_double.reversed = setting("CUDA_DOUBLE_REVERSED", 0);
    cuda_double.broken = getenv("CUDA_DOUBLE_BROKEN");
    cuda_double.cupti_taken = setting("CUDA_DOUBLE_CUPTI_TAKEN", 0);
}

__attribute__((destructor)) static void write_report(void)
{
    const char *path = getenv("CUDA_DOUBLE_REPORT");
    FILE *report = path ? fopen(path, "w") : NULL;
    if (!report)
        return;
    fprintf(report, "{\"calls\": %ld, \"synchronisations\": %ld, \"launches\": %ld, \"allocations\": %ld}\n",
            cuda_double.calls, cuda_double.synchronisations, cuda_double.launches, cuda_double.allocations);
    fclose(report);
}

bool cuda_double_fails(void)
{
    return __atomic_add_fetch(&cuda_double.calls, 1, __ATOMIC_RELAXED) == cuda_double.fail_at;
}

bool begin_call(void)
{
    pthread_mutex_lock(&lock);
    return cuda_double_fails();
}

void end_call(const bool *failing)
{
    (void)failing;
    pthread_mutex_unlock(&lock);
}

void require(bool holds, const char *misuse)
{
    if (holds)
        return;
    fprintf(stderr, "CUDA double: %s\n", misuse);
    abort();
}

void *new_handle(size_t bytes)
{
    static max_align_t pool[HANDLE_POOL_BYTES / sizeof(max_align_t)];
    static size_t used;
    void *handle = &pool[used];
    used += bytes / sizeof *pool + 1;
    require(used <= sizeof pool / sizeof *pool, "handles are being created without end");
    return handle;
}

unsigned long long new_id(void)
{
    static unsigned long long last;
    return ++last;
}

CUcontext current_context(void)
{
    require(stack[top] && stack[top]->id, "a call needs a context, and the thread has none");
    return stack[top];
}

/* For a call that changes nothing. What it wrote is to be ignored if it fails. */
static CUresult answer(void)
{
    return cuda_double_fails() ? INJECTED_ERROR : CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char **name)
{
    *name = error == INJECTED_ERROR ? "CUDA_ERROR_UNKNOWN" : NULL;
    return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuInit(unsigned flags)
{
    return flags ? CUDA_ERROR_INVALID_VALUE : answer();
}

CUresult cuDriverGetVersion(int *version)
{
    *version = (int)cuda_double.version;
    return answer();
}

CUresult cuDeviceGetCount(int *count)
{
    *count = CUDA_DOUBLE_DEVICES;
    return answer();
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    *device = ordinal;
    return ordinal < 0 || ordinal >= CUDA_DOUBLE_DEVICES ? CUDA_ERROR_INVALID_DEVICE : answer();
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device)
{
    snprintf(name, (size_t)size, "Test double %d", device);
    return answer();
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    *value = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? 8 + device : 0;
    return answer();
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active)
{
    DRIVER_CALL;
    *flags = 0;
    *active = primaries[device].id != 0;
    return failing ? INJECTED_ERROR : CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    DRIVER_CALL;
    if (failing)
        return INJECTED_ERROR;
    *context = &primaries[device];
    (*context)->device = device;
    if ((*context)->references++ == 0)
        (*context)->id = new_id();
    return CUDA_SUCCESS;
}

/* A call that only undoes another takes effect even when it fails: no caller could make up for it. */
CUresult cuDevicePrimaryCtxRelease(CUdevice device)
{
    DRIVER_CALL;
    CUcontext context = &primaries[device];
    require(context->references > 0, "a context was released more often than retained");
    if (--context->references == 0) {
        finish_context(context);
        free_memory_of(context);
        context->id = 0;
    }
    return failing ? INJECTED_ERROR : CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
    *context = stack[top];
    return answer();
}

CUresult cuCtxSetCurrent(CUcontext context)
{
    stack[top] = context;
    return answer();
}

CUresult cuCtxPushCurrent(CUcontext context)
{
    if (cuda_double_fails())
        return INJECTED_ERROR;
    require(top + 1 < STACK_DEPTH, "contexts are pushed and not popped");
    stack[++top] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context)
{
    require(top > 0, "a context was popped that had not been pushed");
    *context = stack[top--];
    return answer();
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    *device = current_context()->device;
    return answer();
}

CUresult cuCtxGetId(CUcontext context, unsigned long long *id)
{
    require(context->id, "the handle of a destroyed context was used");
    *id = context->id;
    return answer();
}

CUresult cuCtxSynchronize(void)
{
    DRIVER_CALL;
    if (!failing)
        finish_context(current_context());
    return failing ? INJECTED_ERROR : CUDA_SUCCESS;
}
