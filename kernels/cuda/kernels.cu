/* The CUDA kernels; table.h gives their parameters. Each reads memory once, 16 bytes at a time.
 *
 * Sums repeat bit for bit: how a tensor is shared out depends only on its size and alignment, and the shares are
 * added in a fixed order, with no floating-point atomics.
 *
 * What ships is kernels.ptx: run `make ptx` after a change here. */
#include "kernels/cuda/table.h"

#include <string.h>

/* The PTX is made from no header of NVIDIA's. The tests compile this file for the host, and take fp16 from there. */
#ifdef __CUDACC_RTC__
struct __half {
    unsigned short bits;
};

static __device__ float __half2float(__half value)
{
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
    return wide;
}

static __device__ __half __float2half_rn(float value)
{
    __half narrow;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(value));
    return narrow;
}
#else
#include <cuda_fp16.h>
#endif

static_assert(sizeof(gs_table) + 2 * sizeof(void *) <= 4096, "a kernel's parameters may take 4 kB");

namespace
{

constexpr unsigned WARP_THREADS = 32, WHOLE_WARP = 0xffffffff;
constexpr int LOADS_IN_FLIGHT = 4; /* by each thread, to cover memory's latency */
constexpr uint32_t INF_BITS = 0x7f800000;
/* 2^-40 and 2^50. With a peak between them, float squares cannot overflow, and those that vanish cannot show. */
constexpr uint32_t QUICK_PEAK_MIN = (127 - 40) << 23, QUICK_PEAK_MAX = (127 + 50) << 23;

/* The upper half of a float. Cards before the A100 have no instructions for it, so all use integer ones. */
struct bfloat16 {
    unsigned short bits;
};

__device__ float to_float(__half value)
{
    return __half2float(value);
}

__device__ float to_float(bfloat16 value)
{
    return __uint_as_float(uint32_t(value.bits) << 16);
}

__device__ float to_float(float value)
{
    return value;
}

/* These order as magnitudes do: finite, then inf, then NaN. */
__device__ uint32_t magnitude_bits(float value)
{
    return __float_as_uint(value) & 0x7fffffff;
}

__device__ void store(__half &element, float value)
{
    element = __float2half_rn(value);
}

/* Rounds to the nearest, and a tie to even. Rounding a NaN could carry into its sign. */
__device__ void store(bfloat16 &element, float value)
{
    uint32_t bits = __float_as_uint(value);
    element.bits = magnitude_bits(value) > INF_BITS ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

__device__ void store(float &element, float value)
{
    element = value;
}

/* A block's part in the work on one tensor. */
struct share {
    unsigned entry, first_block, block, blocks;
};

__device__ share share_of_block(const gs_table &table)
{
    unsigned low = 0, high = table.length - 1;
    while (low < high) {
        unsigned middle = (low + high) / 2;
        if (blockIdx.x < table.entries[middle].end_block)
            high = middle;
        else
            low = middle + 1;
    }
    unsigned first = low ? unsigned(table.entries[low - 1].end_block) : 0;
    return {low, first, blockIdx.x - first, unsigned(table.entries[low].end_block) - first};
}

template <class T, class Visitor> __device__ void visit_vector(uint4 *address, uint4 vector, Visitor &visitor)
{
    T elements[sizeof vector / sizeof(T)];
    memcpy(static_cast<void *>(elements), &vector, sizeof vector);
    if (visitor(elements)) {
        memcpy(&vector, elements, sizeof vector);
        *address = vector;
    }
}

/* Calls `visitor` with arrays of this thread's elements, and stores an array back if it returns true. */
template <class T, class Visitor> __device__ void visit_elements(T *data, uint64_t count, share part, Visitor &visitor)
{
    constexpr unsigned PER_VECTOR = sizeof(uint4) / sizeof(T);
    uint64_t head = -reinterpret_cast<uintptr_t>(data) % sizeof(uint4) / sizeof(T);
    head = head < count ? head : count;
    uint4 *vectors = reinterpret_cast<uint4 *>(data + head);
    uint64_t vector_count = (count - head) / PER_VECTOR;

    uint64_t thread = part.block * GS_BLOCK_THREADS + threadIdx.x, threads = part.blocks * GS_BLOCK_THREADS;
    uint64_t at = thread;
    for (; at + (LOADS_IN_FLIGHT - 1) * threads < vector_count; at += LOADS_IN_FLIGHT * threads) {
        uint4 loaded[LOADS_IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < LOADS_IN_FLIGHT; i++)
            loaded[i] = vectors[at + i * threads];
#pragma unroll
        for (int i = 0; i < LOADS_IN_FLIGHT; i++)
            visit_vector<T>(&vectors[at + i * threads], loaded[i], visitor);
    }
    for (; at < vector_count; at += threads)
        visit_vector<T>(&vectors[at], vectors[at], visitor);

    /* The few elements before and after the aligned vectors go to one thread each. */
    uint64_t loose = thread < head ? thread : thread + vector_count * PER_VECTOR;
    if (loose < count) {
        T element[1] = {data[loose]};
        if (visitor(element))
            data[loose] = element[0];
    }
}

template <class Visitor> __device__ void visit_share(gs_entry entry, share part, Visitor &visitor)
{
    if (entry.dtype == GS_F16)
        visit_elements(static_cast<__half *>(entry.data), entry.count, part, visitor);
    else if (entry.dtype == GS_BF16)
        visit_elements(static_cast<bfloat16 *>(entry.data), entry.count, part, visitor);
    else
        visit_elements(static_cast<float *>(entry.data), entry.count, part, visitor);
}

struct tallier {
    gs_partial sum;

    __device__ void add_carefully(float value)
    {
        uint32_t magnitude = magnitude_bits(value);
        sum.nan_count += magnitude > INF_BITS;
        sum.inf_count += magnitude == INF_BITS;
        sum.negative_inf_count += magnitude == INF_BITS && value < 0;
        if (magnitude < INF_BITS) {
            sum.peak = fmaxf(sum.peak, fabsf(value));
            sum.squares += double(value) * double(value);
        }
    }

    /* Doubles are slow on consumer cards, so ordinary values are summed in float, a vector at a time. */
    template <class T, size_t N> __device__ bool operator()(T (&elements)[N])
    {
        uint32_t peak = 0, zeros = 0;
        float squares = 0;
#pragma unroll
        for (size_t i = 0; i < N; i++) {
            float value = to_float(elements[i]);
            uint32_t magnitude = magnitude_bits(value);
            peak = magnitude > peak ? magnitude : peak;
            zeros += magnitude == 0;
            squares = fmaf(value, value, squares);
        }
        sum.zero_count += zeros;
        if (peak >= QUICK_PEAK_MIN && peak <= QUICK_PEAK_MAX) {
            sum.peak = fmaxf(sum.peak, __uint_as_float(peak));
            sum.squares += squares;
        } else if (peak) {
#pragma unroll
            for (size_t i = 0; i < N; i++)
                add_carefully(to_float(elements[i]));
        }
        return false;
    }
};

struct multiplier {
    float factor;
    bool found;

    template <class T, size_t N> __device__ bool operator()(T (&elements)[N])
    {
#pragma unroll
        for (size_t i = 0; i < N; i++) {
            float value = to_float(elements[i]);
            found |= magnitude_bits(value) >= INF_BITS;
            store(elements[i], value * factor);
        }
        return factor != 1;
    }
};

__device__ void add(gs_partial &sum, const gs_partial &other)
{
    sum.inf_count += other.inf_count;
    sum.negative_inf_count += other.negative_inf_count;
    sum.nan_count += other.nan_count;
    sum.zero_count += other.zero_count;
    sum.squares += other.squares;
    sum.peak = fmaxf(sum.peak, other.peak);
}

__device__ gs_partial shuffle_down(const gs_partial &mine, unsigned distance)
{
    return {__shfl_down_sync(WHOLE_WARP, mine.inf_count, distance),
            __shfl_down_sync(WHOLE_WARP, mine.negative_inf_count, distance),
            __shfl_down_sync(WHOLE_WARP, mine.nan_count, distance),
            __shfl_down_sync(WHOLE_WARP, mine.zero_count, distance),
            __shfl_down_sync(WHOLE_WARP, mine.squares, distance),
            __shfl_down_sync(WHOLE_WARP, mine.peak, distance)};
}

/* Thread 0 gets the sum. A barrier must come between two calls. */
__device__ gs_partial sum_over_block(gs_partial sum)
{
    __shared__ gs_partial of_warp[GS_BLOCK_THREADS / WARP_THREADS];
    for (unsigned distance = WARP_THREADS / 2; distance; distance /= 2)
        add(sum, shuffle_down(sum, distance));
    if (threadIdx.x % WARP_THREADS == 0)
        of_warp[threadIdx.x / WARP_THREADS] = sum;
    __syncthreads();
    if (threadIdx.x == 0) {
        for (unsigned warp = 1; warp < GS_BLOCK_THREADS / WARP_THREADS; warp++)
            add(sum, of_warp[warp]);
    }
    return sum;
}

/* Publishes the block's sum. In the tensor's last block to do so, returns true with every block's sum visible. */
__device__ bool arrives_last(gs_scratch *scratch, share part, const gs_partial &sum)
{
    bool last = false;
    if (threadIdx.x == 0) {
        scratch->partials[blockIdx.x] = sum;
        __threadfence();
        last = atomicInc(&scratch->arrivals[part.entry], part.blocks - 1) == part.blocks - 1; /* wraps to zero */
        __threadfence();
    }
    return __syncthreads_or(last);
}

__device__ gs_partial sum_over_tensor(const gs_scratch *scratch, share part)
{
    gs_partial sum = {};
    for (unsigned block = threadIdx.x; block < part.blocks; block += GS_BLOCK_THREADS)
        add(sum, scratch->partials[part.first_block + block]);
    return sum_over_block(sum);
}

__device__ float first_element(gs_entry entry)
{
    return entry.count == 0         ? 0
           : entry.dtype == GS_F16  ? to_float(*static_cast<__half *>(entry.data))
           : entry.dtype == GS_BF16 ? to_float(*static_cast<bfloat16 *>(entry.data))
                                    : *static_cast<float *>(entry.data);
}

} // namespace

extern "C" __global__ void __launch_bounds__(GS_BLOCK_THREADS)
    gstrace_stats(const gs_table table, gs_scratch *scratch, gs_stats *results)
{
    share part = share_of_block(table);
    if (table.is_gated && scratch->open_gate != table.gate) {
        if (part.block == 0 && threadIdx.x == 0)
            results[part.entry].peak = -1;
        return;
    }
    tallier tally = {};
    visit_share(table.entries[part.entry], part, tally);
    gs_partial sum = sum_over_block(tally.sum);
    if (part.blocks > 1) {
        if (!arrives_last(scratch, part, sum))
            return;
        sum = sum_over_tensor(scratch, part);
    }
    if (threadIdx.x == 0) {
        if (table.entries[part.entry].opens_gate && sum.inf_count + sum.nan_count > 0)
            scratch->open_gate = table.gate;
        double first = first_element(table.entries[part.entry]);
        results[part.entry] = {sum.inf_count, sum.negative_inf_count, sum.nan_count, sum.zero_count,
                               sum.peak,      sqrt(sum.squares),      first};
    }
}

extern "C" __global__ void __launch_bounds__(GS_BLOCK_THREADS)
    gstrace_multiply(const gs_table table, float factor, uint32_t *found)
{
    share part = share_of_block(table);
    multiplier multiply = {factor, false};
    visit_share(table.entries[part.entry], part, multiply);
    /* One write a block: `found` is in host memory. */
    if (__syncthreads_or(multiply.found) && threadIdx.x == 0 && found)
        *found = 1;
}
