/* Prints what the tracer finds of CUDA and CUPTI, so that tests can try it in processes of different makes. */
#include "tracer/cuda/cuda.h"

#include <stdio.h>

static const char *or_fine(const char *problem)
{
    return problem ? problem : "fine";
}

int main(void)
{
    static gs_cuda_machine machine;
    printf("backend: %s\n", gs_cuda_backend() ? gs_cuda_backend()->name : "none");
    gs_cuda_survey(&machine);
    printf("driver %d: %s\n", machine.driver_version, or_fine(machine.problem));
    for (const gs_cuda_device *device = machine.devices; device < machine.devices + machine.device_count; device++)
        printf("%s (%d.%d): %s\n", device->name, device->major, device->minor, or_fine(device->problem));
    printf("cupti: %s\n", or_fine(gs_cupti_start()));
    printf("cupti library: %s\n", gs_cupti_library() ? gs_cupti_library() : "none");
    printf("latest problem: %s\n", or_fine(gs_cuda_problem()));
    printf("toolkit: %d\n", machine.toolkit_version);
    return 0;
}
