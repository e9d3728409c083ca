/* The driver double: modules and launches. */
#include "kernels/float_mode.h"
#include "tests/doubles/driver.h"
#include "tests/doubles/simt.h"

#include <stddef.h>
#include <stdlib.h>
#include <string.h>

enum { PARAMETERS = sizeof simt_functions->parameter_bytes / sizeof(size_t), PARAMETER_BYTES = 4096 };

struct CUmod_st {
    unsigned long long context_id;
    bool is_fatbin;
};

struct CUfunc_st {
    CUmodule module;
    const simt_function *code; /* NULL for a kernel that does nothing */
    char name[];
};

typedef struct {
    const simt_function *code;
    unsigned blocks, threads;
    _Alignas(max_align_t) char parameters[PARAMETERS][PARAMETER_BYTES];
} launch;

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    DRIVER_CALL;
    if (failing)
        return INJECTED_ERROR;
    require_capture_safety();
    *module = new_handle(sizeof **module);
    **module = (struct CUmod_st){current_context()->id, strncmp(image, "\x50\xed\x55\xba", 4) == 0};
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
    DRIVER_CALL;
    const simt_function *code = NULL;
    for (size_t i = 0; module->is_fatbin && i < sizeof simt_functions / sizeof *simt_functions; i++)
        code = strcmp(simt_functions[i].name, name) == 0 ? &simt_functions[i] : code;
    if (failing || (module->is_fatbin && !code))
        return failing ? INJECTED_ERROR : CUDA_ERROR_NOT_FOUND;
    *function = new_handle(sizeof **function + strlen(name) + 1);
    (*function)->module = module;
    (*function)->code = code;
    memcpy((*function)->name, name, strlen(name) + 1);
    return CUDA_SUCCESS;
}

static void run_launch(void *data)
{
    launch *job = data;
    unsigned blocks = job->blocks - (cuda_double.broken && strcmp(cuda_double.broken, job->code->name) == 0);
    void *parameters[PARAMETERS];
    for (int i = 0; i < PARAMETERS; i++)
        parameters[i] = job->parameters[i];
    uint32_t mode = gs_enter_default_float_mode(); /* a device knows nothing of the host's */
    const char *fault = simt_run(job->code->run, parameters, blocks, job->threads, cuda_double.reversed);
    gs_restore_float_mode(mode);
    require(!fault, fault);
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned blocks_y, unsigned blocks_z, unsigned threads,
                        unsigned threads_y, unsigned threads_z, unsigned shared_bytes, CUstream stream,
                        void **parameters, void **extra)
{
    if (cuda_double.on_launch)
        cuda_double.on_launch(function->name);
    DRIVER_CALL;
    if (failing)
        return INJECTED_ERROR;
    require(function->module->context_id == current_context()->id, "a kernel was launched outside its context");
    cuda_double.launches++;
    if (!function->code)
        return CUDA_SUCCESS;
    require(blocks_y * blocks_z * threads_y * threads_z == 1 && !shared_bytes && !extra, "that launch is not modelled");
    launch *job = malloc(sizeof *job);
    *job = (launch){.code = function->code, .blocks = blocks, .threads = threads};
    for (int i = 0; i < PARAMETERS; i++)
        memcpy(job->parameters[i], parameters[i], function->code->parameter_bytes[i]);
    enqueue(stream, run_launch, job);
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream)
{
    (void)graph, (void)stream;
    if (cuda_double.on_launch)
        cuda_double.on_launch(NULL);
    return cuda_double_fails() ? INJECTED_ERROR : CUDA_SUCCESS;
}
