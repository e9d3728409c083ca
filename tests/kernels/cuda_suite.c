/* The kernel suite on the `cuda` backend, and what only the multi-tensor kernels promise. It uses nothing but the
 * driver's interface, so the same program runs on the double and on a GPU. */
#include "kernels/multiply.h"
#include "tests/kernels/device.h"
#include "tests/kernels/oracle.h"
#include "tests/kernels/suite.h"
#include "tests/kernels/testing.h"
#include "tracer/cuda/launch.h"

#include <math.h>
#include <stdlib.h>

static CUstream stream;
static gs_stats delivered;
static gs_ticket last_delivered;

static void deliver(gs_ticket ticket, const gs_stats *stats)
{
    last_delivered = ticket;
    delivered = *stats;
}

static bool stats_on_device(const gs_tensor *tensor, size_t bytes, gs_pass pass, gs_stats *stats)
{
    const gs_backend *backend = gs_cuda_backend();
    void *copy = device_copy(tensor->data, bytes);
    gs_request request = {.tensor = *tensor, .pass = pass, .device = -1, .stream = stream};
    request.tensor.data = tensor->data ? copy : NULL;
    gs_ticket ticket = last_delivered + 1;
    bool accepted = backend->submit(&request, ticket);
    backend->launch();
    backend->seal();
    assert_true(backend->collect(deliver, true));
    assert_int_equal(last_delivered == ticket, accepted);
    *stats = delivered;
    device_free(copy);
    return accepted;
}

static bool multiply_on_device(void *data, gs_dtype dtype, size_t count, float factor)
{
    size_t bytes = count * gs_dtype_size(dtype);
    gs_cuda_array array = {device_copy(data, bytes), dtype, count};
    bool found;
    assert_true(gs_cuda_unscale(&array, 1, factor, stream, &found));
    device_read(data, array.data, bytes);
    device_free(array.data);
    return found;
}

/* More than a table holds, of mixed types and sizes, packed end to end as in a flat gradient buffer. */
static void hundreds_of_arrays_keep_apart(void **state)
{
    enum { ARRAYS = GS_TABLE_ENTRIES + 20, BYTES = 2 << 20 };
    static char host[BYTES], got[BYTES];
    static gs_cuda_array arrays[ARRAYS];
    static gs_stats right[ARRAYS], stats[ARRAYS];
    size_t offsets[ARRAYS], used = 0;
    for (size_t i = 0; i < ARRAYS; i++) {
        gs_dtype dtype = (gs_dtype)(i % 3);
        int64_t count = i % 50 == 49 ? 40000 : (int64_t)(i * 7 % 60), stride = 1;
        offsets[i] = used += -used % gs_dtype_size(dtype);
        fill_randomly(host + used, dtype, (size_t)count, -5, 5);
        if (i == ARRAYS - 2)
            set_element(host + used, dtype, 1, INFINITY);
        right[i] = right_stats(&(gs_tensor){host + used, dtype, 1, &count, &stride});
        arrays[i] = (gs_cuda_array){NULL, dtype, (size_t)count};
        used += (size_t)count * gs_dtype_size(dtype);
    }
    char *copy = device_copy(host, used);
    for (size_t i = 0; i < ARRAYS; i++)
        arrays[i].data = copy + offsets[i];

    bool found;
    assert_true(gs_cuda_measure(arrays, ARRAYS, stream, stats));
    assert_true(gs_cuda_unscale(arrays, ARRAYS, 0.3f, stream, &found));
    assert_true(found);
    assert_true(gs_cuda_multiply(arrays, ARRAYS, 0.7f, stream));
    device_read(got, copy, used);
    for (size_t i = 0; i < ARRAYS; i++) {
        assert_stats(&stats[i], &right[i], GS_PASS_FULL);
        gs_multiply_and_check(host + offsets[i], arrays[i].dtype, arrays[i].count, 0.3f);
        gs_multiply_and_check(host + offsets[i], arrays[i].dtype, arrays[i].count, 0.7f);
    }
    assert_memory_equal(got, host, used);
    device_free(copy);
}

static void zeroing_stays_within_its_bytes(void **state)
{
    char text[] = "gradients";
    char *copy = device_copy(text, sizeof text);
    assert_true(gs_cuda_zero(copy + 2, 5, stream));
    device_read(text, copy, sizeof text);
    assert_memory_equal(text, "gr\0\0\0\0\0ts", sizeof text);
    device_free(copy);
}

static void check_constant_tensor(size_t count, size_t arrays)
{
    enum { FILL = 0x3f, MAX_ARRAYS = 8 };
    CUdeviceptr memory;
    DEVICE(cuMemAlloc, &memory, count * sizeof(float));
    DEVICE(cuMemsetD8Async, memory, FILL, count * sizeof(float), stream);
    gs_cuda_array same[MAX_ARRAYS];
    gs_stats stats[MAX_ARRAYS];
    for (size_t i = 0; i < arrays; i++)
        same[i] = (gs_cuda_array){(void *)(uintptr_t)memory, GS_F32, count}; // NOLINT(performance-no-int-to-ptr)
    assert_true(gs_cuda_measure(same, arrays, stream, stats));
    double value = (double)get_element((char[]){FILL, FILL, FILL, FILL}, GS_F32, 0);
    for (size_t i = 0; i < arrays; i++)
        assert_stats(&stats[i], &(gs_stats){.peak = value, .norm = value * sqrt((double)count), .first = value},
                     GS_PASS_FULL);
    DEVICE(cuMemFree, memory);
}

static void a_tensor_beyond_the_most_blocks(void **state)
{
    check_constant_tensor((size_t)GS_TENSOR_BLOCKS * GS_BLOCK_BYTES / sizeof(float) + 100003, 1);
}

static void gigabytes_beyond_the_blocks_of_one_launch(void **state)
{
    check_constant_tensor(600000001, GS_TABLE_BLOCKS / GS_TENSOR_BLOCKS + 1);
}

/* An argument is a pattern of tests to leave out: the double is too slow for the largest. */
int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hundreds_of_arrays_keep_apart),
        cmocka_unit_test(zeroing_stays_within_its_bytes),
        cmocka_unit_test(a_tensor_beyond_the_most_blocks),
        cmocka_unit_test(gigabytes_beyond_the_blocks_of_one_launch),
    };
    if (!device_is_there())
        return 0;
    if (argc > 1)
        cmocka_set_skip_filter(argv[1]);
    device_open(0);
    stream = device_stream();
    int failures = run_kernel_suite(&(kernel_subject){"cuda", true, stats_on_device, multiply_on_device});
    return failures + cmocka_run_group_tests(tests, NULL, NULL);
}
