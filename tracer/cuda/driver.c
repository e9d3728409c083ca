/* Loads libcuda.so.1, and keeps the sentences that describe failures. */
#include "tracer/cuda/driver.h"

#include "tracer/cuda/cuda.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

enum {
    PROBLEM_BYTES = 256,
    MAX_PROBLEMS = 128 /* distinct sentences: more than one for each device of a survey */
};

struct gs_driver gs_driver;

static bool loaded;
static const char *_Atomic latest_problem;
static const char *_Atomic latest_breakdown;
static _Thread_local bool may_pass;

/* Callers keep these sentences, so none is overwritten. */
static const char *keep(const char *sentence)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static char kept[MAX_PROBLEMS][PROBLEM_BYTES];
    pthread_mutex_lock(&lock);
    int at = 0;
    while (at < MAX_PROBLEMS && kept[at][0] && strcmp(kept[at], sentence) != 0)
        at++;
    if (at < MAX_PROBLEMS && !kept[at][0])
        snprintf(kept[at], PROBLEM_BYTES, "%s", sentence);
    pthread_mutex_unlock(&lock);
    return at < MAX_PROBLEMS ? kept[at] : "CUDA calls keep failing.";
}

bool gs_cuda_fail(const char *format, ...)
{
    char sentence[PROBLEM_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(sentence, sizeof sentence, format, arguments);
    va_end(arguments);
    latest_problem = keep(sentence);
    may_pass = false;
    return false;
}

bool gs_cuda_fail_for_now(const char *sentence)
{
    gs_cuda_fail("%s", sentence);
    may_pass = true;
    return false;
}

bool gs_cuda_failure_may_pass(void)
{
    return may_pass;
}

/* A kernel has died, and the driver answers every later call in its context with the same error. */
static bool is_sticky(CUresult result)
{
    return result == CUDA_ERROR_ECC_UNCORRECTABLE || result == CUDA_ERROR_ILLEGAL_ADDRESS ||
           result == CUDA_ERROR_LAUNCH_TIMEOUT || result == CUDA_ERROR_ASSERT ||
           (result >= CUDA_ERROR_HARDWARE_STACK_ERROR && result <= CUDA_ERROR_LAUNCH_FAILED);
}

bool gs_cuda_is_breakdown(const char *problem)
{
    return problem == latest_breakdown;
}

bool gs_cuda_check(CUresult result, const char *call)
{
    if (result == CUDA_SUCCESS)
        return true;
    if (result == CUDA_ERROR_OUT_OF_MEMORY)
        return gs_cuda_fail_for_now("The CUDA driver was out of memory for a while, so the kernels could not run.");
    const char *name;
    if (gs_driver.cuGetErrorName(result, &name) != CUDA_SUCCESS)
        name = "an unknown error";
    if (!is_sticky(result))
        return gs_cuda_fail("The CUDA driver's %s failed with %s (%d).", call, name, (int)result);
    gs_cuda_fail("The GPU stopped with %s (%d), so nothing more could be read from it.", name, (int)result);
    latest_breakdown = latest_problem;
    return false;
}

#define QUOTED(text) #text
#define SYMBOL(call) {QUOTED(call), &gs_driver.call},

static void load(void)
{
    static const struct {
        const char *name;
        void *slot;
    } symbols[] = {GS_DRIVER_CALLS(SYMBOL)};

    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        gs_cuda_fail("No NVIDIA driver was found (%s).", dlerror());
        return;
    }
    loaded = true;
    for (size_t i = 0; i < sizeof symbols / sizeof *symbols; i++) {
        void *address = dlsym(library, symbols[i].name);
        memcpy(symbols[i].slot, &address, sizeof address);
        if (!address)
            loaded = gs_cuda_fail("The NVIDIA driver lacks %s: one for CUDA 12 or later is needed.", symbols[i].name);
    }
}

bool gs_driver_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return loaded;
}

int gs_driver_version(void)
{
    int version = 0;
    gs_driver_load();
    return gs_driver.cuDriverGetVersion && GS_CUDA(cuDriverGetVersion, &version) ? version : 0;
}

const char *gs_cuda_problem(void)
{
    gs_driver_load();
    return latest_problem;
}
