/* Times the host statistics kernel: per call on small tensors, in cache, and from memory beside a plain read.
 * Each figure is the best of several rounds, and the rounds of what is compared are interleaved. */
#include "kernels/implementation.h"
#include "kernels/stats.h"
#include "tests/bench/kernels_clock.h"

#include <stdio.h>
#include <stdlib.h>

enum { MEMORY_BYTES = 1 << 30, CACHE_BYTES = 1 << 18, ROUNDS = 7 };

static const char *const TYPE_NAMES[] = {"fp16", "bf16", "fp32"};

static volatile uint64_t sink;

#ifdef __x86_64__
#define WIDEST_LOADS __attribute__((target_clones("avx2", "default")))
#else
#define WIDEST_LOADS
#endif

WIDEST_LOADS static uint64_t plain_read(const char *data, size_t bytes)
{
    typedef uint64_t words __attribute__((vector_size(32), may_alias));
    words a = {0}, b = {0};
    for (const words *at = (const words *)data; at < (const words *)(data + bytes); at += 4) {
        a |= at[0] | at[1];
        b |= at[2] | at[3];
    }
    a |= b;
    return a[0] | a[1] | a[2] | a[3];
}

static void fill(char *data, gs_dtype dtype)
{
    size_t size = gs_dtype_size(dtype);
    for (size_t i = 0; i < CACHE_BYTES / size; i++) {
        float value = (float)(i * 2654435761u % 2001) / 1000 - 1;
        uint16_t half = dtype == GS_F16 ? gs_f16_from_float(value) : gs_bf16_from_float(value);
        memcpy(data + i * size, dtype == GS_F32 ? (void *)&value : (void *)&half, size);
    }
    for (size_t at = CACHE_BYTES; at < MEMORY_BYTES; at += CACHE_BYTES)
        memcpy(data + at, data, CACHE_BYTES);
}

static double seconds_a_call(const char *data, gs_dtype dtype, size_t bytes, gs_pass pass, int calls)
{
    int64_t shape[] = {2, (int64_t)(bytes / gs_dtype_size(dtype) / 2)}, strides[] = {shape[1], 1};
    gs_tensor tensor = {data, dtype, 2, shape, strides};
    gs_stats stats;
    double start = seconds_now();
    for (int i = 0; i < calls; i++)
        gs_stats_of(&tensor, pass, &stats);
    return (seconds_now() - start) / calls;
}

static double best_seconds(const char *data, gs_dtype dtype, size_t bytes, gs_pass pass, int calls)
{
    double best = LONGER_THAN_ANY;
    for (int round = 0; round < ROUNDS; round++)
        keep_best(&best, seconds_a_call(data, dtype, bytes, pass, calls));
    return best;
}

static void report_from_memory(const char *data, gs_dtype dtype)
{
    double kernel = LONGER_THAN_ANY, plain = LONGER_THAN_ANY;
    for (int round = 0; round < ROUNDS; round++) {
        keep_best(&kernel, seconds_a_call(data, dtype, MEMORY_BYTES, GS_PASS_FULL, 1));
        double start = seconds_now();
        sink = plain_read(data, MEMORY_BYTES);
        keep_best(&plain, seconds_now() - start);
    }
    printf("%s from memory: %.1f GB/s, %.0f%% of a plain read\n", TYPE_NAMES[dtype], MEMORY_BYTES / kernel / 1e9,
           100 * plain / kernel);
}

static void report_in_cache(const char *data, gs_dtype dtype)
{
    printf("%s in cache, %d bytes: %.1f GB/s, peak only %.1f GB/s\n", TYPE_NAMES[dtype], CACHE_BYTES,
           CACHE_BYTES / best_seconds(data, dtype, CACHE_BYTES, GS_PASS_FULL, 1000) / 1e9,
           CACHE_BYTES / best_seconds(data, dtype, CACHE_BYTES, GS_PASS_PEAK, 1000) / 1e9);
    for (size_t count = 8; count <= 256; count *= count == 8 ? 8 : 4) {
        size_t bytes = count * gs_dtype_size(dtype);
        printf("%s call on %zu elements: %.1f ns, peak only %.1f ns\n", TYPE_NAMES[dtype], count,
               best_seconds(data, dtype, bytes, GS_PASS_FULL, 100000) * 1e9,
               best_seconds(data, dtype, bytes, GS_PASS_PEAK, 100000) * 1e9);
    }
}

int main(void)
{
    char *data = aligned_alloc(4096, MEMORY_BYTES);
    if (!data) {
        fputs("The benchmark needs 1 GiB of memory.\n", stderr);
        return 1;
    }
    printf("implementation: %s\n", gs_fastest_implementation()->name);
    for (gs_dtype dtype = GS_F16; dtype <= GS_F32; dtype++) {
        fill(data, dtype);
        report_from_memory(data, dtype);
        report_in_cache(data, dtype);
    }
    free(data);
    return 0;
}
