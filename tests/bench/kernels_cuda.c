/* Times the CUDA statistics kernel beside a device copy of the same memory. A copy moves each byte twice, so its
 * bandwidth counts both. An argument gives the megabytes, in place of 1024. */
#include "tests/bench/kernels_clock.h"
#include "tests/kernels/device.h"

#include <stdio.h>
#include <stdlib.h>

enum { ROUNDS = 5, MANY = 200, FILL = 0x3c /* an ordinary value in every type */ };

static const char *const TYPE_NAMES[] = {"fp16", "bf16", "fp32"};

static CUstream stream;
static CUdeviceptr source, target;
static size_t bytes, delivered;
static int repeats;

static void count_result(gs_ticket ticket, const gs_stats *stats)
{
    delivered += stats->norm > 0;
}

static double time_copy(void)
{
    double start = seconds_now();
    for (int i = 0; i < repeats; i++)
        DEVICE(cuMemcpyDtoDAsync, target, source, bytes, stream);
    DEVICE(cuStreamSynchronize, stream);
    return (seconds_now() - start) / repeats;
}

static double time_kernel(gs_dtype dtype, size_t tensors)
{
    const gs_backend *backend = gs_cuda_backend();
    char *memory = (char *)(uintptr_t)source; // NOLINT(performance-no-int-to-ptr)
    size_t size = gs_dtype_size(dtype), count = bytes / size / tensors;
    delivered = 0;
    double start = seconds_now();
    for (int i = 0; i < repeats; i++) {
        for (size_t tensor = 0; tensor < tensors; tensor++)
            device_submit((gs_cuda_array){memory + tensor * count * size, dtype, count}, 0, stream, tensor + 1);
        backend->launch();
    }
    backend->seal();
    backend->collect(count_result, true);
    double seconds = (seconds_now() - start) / repeats;
    if (delivered == tensors * (size_t)repeats)
        return seconds;
    fprintf(stderr, "The kernel did not run. %s\n", gs_cuda_problem() ? gs_cuda_problem() : "");
    exit(1);
}

static void report(gs_dtype dtype, size_t tensors)
{
    double kernel = LONGER_THAN_ANY, copy = LONGER_THAN_ANY;
    for (int round = 0; round < ROUNDS; round++) {
        keep_best(&kernel, time_kernel(dtype, tensors));
        keep_best(&copy, time_copy());
    }
    printf("%s in %3zu tensors: %.0f GB/s, %.0f%% of a copy's %.0f GB/s (aim 90%%)\n", TYPE_NAMES[dtype], tensors,
           (double)bytes / kernel / 1e9, 100 * copy / 2 / kernel, 2 * (double)bytes / copy / 1e9);
}

int main(int argc, char **argv)
{
    size_t megabytes = argc > 1 ? strtoul(argv[1], NULL, 10) : 1024;
    bytes = megabytes << 20;
    repeats = (int)(megabytes / 64 + 1); /* at full size, enough to hide the launch and the wait */
    if (!device_is_there())
        return 0;
    device_open(0);
    stream = device_stream();
    DEVICE(cuMemAlloc, &source, bytes);
    DEVICE(cuMemAlloc, &target, bytes);
    DEVICE(cuMemsetD8Async, source, FILL, bytes, stream);
    for (gs_dtype dtype = GS_F16; dtype <= GS_F32; dtype++) {
        report(dtype, 1);
        report(dtype, MANY);
    }
    return 0;
}
