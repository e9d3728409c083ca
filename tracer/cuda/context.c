/* Loads the embedded kernels into each context once, and remembers how that went. */
#include "tracer/cuda/context.h"

#include "kernels/cuda/table.h"
#include "tracer/cuda/cuda.h"

#include <pthread.h>
#include <stdlib.h>

__asm__(".pushsection .rodata\n"
        ".balign 16\n"
        "gs_fatbin: .incbin \"" GS_FATBIN "\"\n"
        ".popsection");
extern const char gs_fatbin[] __attribute__((visibility("hidden")));

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static gs_context *contexts;

static bool driver_is_new_enough(void)
{
    int driver = gs_driver_version() / 1000, toolkit = CUDA_VERSION / 1000;
    if (driver == 0 || driver >= toolkit)
        return driver != 0;
    return gs_cuda_fail("The kernels were built with CUDA %d and the driver runs CUDA %d: update the driver, or build "
                        "with toolkit %d.",
                        toolkit, driver, driver);
}

static bool load_kernels(gs_context *context)
{
    CUmodule module;
    return driver_is_new_enough() && GS_CUDA(cuCtxGetDevice, &context->device) &&
           GS_CUDA(cuModuleLoadData, &module, gs_fatbin) &&
           GS_CUDA(cuModuleGetFunction, &context->stats_kernel, module, GS_STATS_KERNEL) &&
           GS_CUDA(cuModuleGetFunction, &context->multiply_kernel, module, GS_MULTIPLY_KERNEL);
}

static bool place_marker(gs_context *context)
{
    return GS_CUDA(cuMemAlloc, &context->marker, 1) &&
           GS_CUDA(cuPointerGetAttribute, &context->marker_id, CU_POINTER_ATTRIBUTE_BUFFER_ID, context->marker);
}

static gs_context *add_context(CUcontext handle, unsigned long long id)
{
    gs_context *context = malloc(sizeof *context);
    if (!context) {
        gs_cuda_fail("There was no memory for a CUDA context's state.");
        return NULL;
    }
    *context = (gs_context){.next = contexts, .handle = handle, .id = id};
    contexts = context;
    if (!load_kernels(context) || !place_marker(context) || !gs_self_test(context))
        context->problem = gs_cuda_problem();
    return context;
}

gs_context *gs_context_of(CUcontext handle)
{
    unsigned long long id;
    if (!GS_CUDA(cuCtxGetId, handle, &id))
        return NULL;
    pthread_mutex_lock(&lock);
    gs_context *context = contexts;
    while (context && context->id != id)
        context = context->next;
    if (!context)
        context = add_context(handle, id);
    pthread_mutex_unlock(&lock);
    if (context && context->problem) {
        gs_cuda_fail("%s", context->problem);
        return NULL;
    }
    return context;
}

/* The handle cannot be asked: any use of a destroyed one is undefined, whereas any address may be asked about. */
bool gs_context_alive(const gs_context *context)
{
    unsigned long long id;
    CUresult result = gs_driver.cuPointerGetAttribute(&id, CU_POINTER_ATTRIBUTE_BUFFER_ID, context->marker);
    if (result == CUDA_SUCCESS && id == context->marker_id)
        return true;
    return gs_cuda_fail("A CUDA context was destroyed before its last probes were read.");
}
