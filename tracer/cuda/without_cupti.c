/* The CUPTI functions of a build without its headers. */
#include "tracer/cuda/cuda.h"

const char *gs_cupti_start(void)
{
    return "CUPTI support was not built: install the CUDA toolkit with cupti.h and build again.";
}

const char *gs_cupti_library(void)
{
    return NULL;
}

uint64_t gs_cupti_launches(void)
{
    return 0;
}

size_t gs_cupti_names(uint64_t from, uint64_t to, char *buffer, size_t size)
{
    (void)from, (void)to;
    if (size)
        *buffer = '\0';
    return 0;
}
