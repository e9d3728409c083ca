/* Compiles the product's own kernels.cu for the host, with the toolkit's own 16-bit types, to run on simt.h. */
#include "tests/doubles/simt.h"

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <math.h>
#include <string.h>
#include <vector_types.h>

#undef __device__
#undef __global__
#undef __grid_constant__
#undef __launch_bounds__
#undef __shared__
#define __device__
#define __global__
#define __grid_constant__
#define __launch_bounds__(threads)
#define __shared__ SIMT_SHARED

#define threadIdx simt_thread
#define blockIdx simt_block
#define __syncthreads() simt_barrier_or(false, __LINE__)
#define __syncthreads_or(vote) simt_barrier_or(vote, __LINE__)
#define __shfl_down_sync(mask, value, distance) shuffle_whole_warp<mask>(value, distance, __LINE__)
#define __threadfence() ((void)0)
#define __float_as_uint(value) __builtin_bit_cast(uint32_t, value)
#define __uint_as_float(bits) __builtin_bit_cast(float, bits)

template <unsigned mask, class T> static T shuffle_whole_warp(T value, unsigned distance, int line)
{
    static_assert(mask == 0xffffffff, "only whole warps are modelled");
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof value);
    bits = simt_shuffle_down(bits, distance, line);
    memcpy(&value, &bits, sizeof value);
    return value;
}

static uint32_t atomicInc(uint32_t *address, uint32_t limit)
{
    uint32_t old = *address;
    *address = old >= limit ? 0 : old + 1;
    return old;
}

#include "kernels/cuda/kernels.cu"

template <class A, class B, class C> static void call(void (*kernel)(A, B, C), void **parameters)
{
    kernel(*static_cast<A *>(parameters[0]), *static_cast<B *>(parameters[1]), *static_cast<C *>(parameters[2]));
}

/* The sizes come from the kernel's own signature, as a real module's do. */
template <class A, class B, class C>
static constexpr simt_function function_of(const char *name, void (*)(A, B, C), simt_kernel *run)
{
    return {name, run, {sizeof(A), sizeof(B), sizeof(C)}};
}

#define FUNCTION(kernel) function_of(#kernel, kernel, [](void **parameters) { call(kernel, parameters); })

const simt_function simt_functions[] = {FUNCTION(gstrace_stats), FUNCTION(gstrace_multiply)};
