/* The toy's tensors, left where it computes them. */
#include "tests/c_api/toy.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

void toy_place(toy *net)
{
}

gstrace_tensor toy_tensor(const toy *net, const void *part, gstrace_dtype dtype, size_t count)
{
    return gstrace_host(part, dtype, count);
}

void toy_fetch(toy *net)
{
}

void toy_store(toy *net, const char *kernel)
{
}
