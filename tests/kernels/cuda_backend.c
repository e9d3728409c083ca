/* The `cuda` backend and the scaler's operations as guests of a trainer, on the driver double. */
#include "tests/doubles/cuda_double.h"
#include "tests/kernels/device.h"
#include "tests/kernels/testing.h"
#include "tracer/cuda/launch.h"

#include <math.h>
#include <pthread.h>
#include <string.h>

enum { MAX_TICKETS = 2 * GS_WORKSPACE_RESULTS, NOT_DELIVERED = -1 };

static const gs_backend *backend;
static CUcontext contexts[CUDA_DOUBLE_DEVICES];
static CUstream stream;
static double firsts[MAX_TICKETS];

static void deliver(gs_ticket ticket, const gs_stats *stats)
{
    assert_true(firsts[ticket] == NOT_DELIVERED);
    firsts[ticket] = stats->first;
}

static void forget_deliveries(void)
{
    for (int i = 0; i < MAX_TICKETS; i++)
        firsts[i] = NOT_DELIVERED;
}

/* One number on the current device. */
static gs_cuda_array number(float value)
{
    return (gs_cuda_array){device_copy(&value, sizeof value), GS_F32, 1};
}

static void finish_step(void)
{
    backend->launch();
    backend->seal();
    assert_true(backend->collect(deliver, true));
}

static int open_devices(void **state)
{
    contexts[1] = device_open(1);
    contexts[0] = device_open(0);
    stream = device_stream();
    backend = gs_cuda_backend();
    forget_deliveries();
    return 0;
}

static int close_devices(void **state)
{
    device_close(0);
    device_close(1);
    cuda_double.broken = NULL;
    return 0;
}

static CUcontext current_context(void)
{
    CUcontext context;
    DEVICE(cuCtxGetCurrent, &context);
    return context;
}

static void healthy_steps_neither_wait_nor_allocate(void **state)
{
    enum { LAG = 3, WARM_UP = LAG + 1, STEPS = 20 * LAG };
    gs_cuda_array seven = number(7);
    cuda_double_controls warm = cuda_double;
    gs_ticket step;
    for (step = 1; step <= STEPS; step++) {
        warm = step == WARM_UP ? cuda_double : warm;
        assert_true(device_submit(seven, 0, stream, step));
        backend->launch();
        backend->seal();
        assert_true(firsts[step] == NOT_DELIVERED);
        /* The device lags by a few steps, then catches up. */
        for (int poll = 0; step % LAG == 0 && poll < LAG * CUDA_DOUBLE_POLLS; poll++)
            backend->collect(deliver, false);
    }
    assert_int_equal(cuda_double.synchronisations, warm.synchronisations);
    assert_int_equal(cuda_double.allocations, warm.allocations);
    for (step = 1; step <= STEPS; step++)
        assert_true(firsts[step] == 7);
}

static void batches_come_back_in_order_and_only_when_done(void **state)
{
    gs_cuda_array one = number(1);
    for (gs_ticket ticket = 1; ticket <= GS_MAX_BATCHES; ticket++) {
        if (ticket != 2) /* an empty batch counts too */
            assert_true(device_submit(one, 0, stream, ticket));
        backend->seal();
    }
    assert_false(backend->collect(deliver, false));
    for (gs_ticket ticket = 1; ticket <= GS_MAX_BATCHES; ticket++) {
        assert_true(firsts[ticket] == NOT_DELIVERED);
        assert_true(backend->collect(deliver, true));
        assert_true(firsts[ticket] == (ticket == 2 ? NOT_DELIVERED : 1));
    }
    assert_false(backend->collect(deliver, false));
}

static void hundreds_of_probes_share_a_launch_and_thousands_a_batch(void **state)
{
    enum { PROBES = GS_WORKSPACE_RESULTS + 100 };
    gs_cuda_array numbers[] = {number(0), number(1), number(2)};
    assert_true(gs_cuda_zero(numbers->data, sizeof(float), stream)); /* the self-test's launches come first */
    long before = cuda_double.launches;
    for (gs_ticket ticket = 1; ticket <= PROBES; ticket++)
        assert_true(device_submit(numbers[ticket % 3], 0, stream, ticket));
    finish_step();
    assert_int_equal(cuda_double.launches - before, PROBES / GS_TABLE_ENTRIES + 1);
    for (gs_ticket ticket = 1; ticket <= PROBES; ticket++)
        assert_true(firsts[ticket] == (double)(ticket % 3));
}

static void a_probe_sees_the_tensor_as_of_its_place_in_the_stream(void **state)
{
    gs_cuda_array value = number(8);
    assert_true(gs_cuda_multiply(&value, 1, 0.5f, stream));
    assert_true(device_submit(value, 0, stream, 1));
    backend->launch();
    assert_true(gs_cuda_zero(value.data, sizeof(float), stream));
    assert_true(device_submit(value, 0, stream, 2));
    finish_step();
    assert_true(firsts[1] == 4 && firsts[2] == 0);
}

static void submit_gated(gs_cuda_array array, gs_gating gating, gs_ticket ticket)
{
    int64_t count = 1, stride = 1;
    gs_request request = {{array.data, array.dtype, 1, &count, &stride}, GS_PASS_PEAK, 0, stream, NULL, gating};
    assert_true(backend->submit(&request, ticket));
}

static void a_gate_opens_on_inf_or_nan_and_only_for_its_batch(void **state)
{
    const struct {
        float value;
        gs_gating gating;
        bool opens;
    } firsts_of_batches[] = {{1, GS_OPENS_GATE, false},  {INFINITY, GS_OPENS_GATE, true},    {1, GS_OPENS_GATE, false},
                             {NAN, GS_OPENS_GATE, true}, {-INFINITY, GS_BESIDE_GATE, false}, {1, GS_OPENS_GATE, false}};
    for (size_t i = 0; i < sizeof firsts_of_batches / sizeof *firsts_of_batches; i++) {
        forget_deliveries();
        submit_gated(number(firsts_of_batches[i].value), firsts_of_batches[i].gating, 1);
        submit_gated(number(7), GS_BEHIND_GATE, 2);
        finish_step();
        assert_true(firsts[1] != NOT_DELIVERED);
        assert_true(firsts[2] == (firsts_of_batches[i].opens ? 7 : NOT_DELIVERED));
    }
}

static void a_batch_spans_streams_and_devices(void **state)
{
    gs_cuda_array here = number(1);
    DEVICE(cuCtxSetCurrent, contexts[1]);
    gs_cuda_array there = number(2);
    CUstream far = device_stream();
    DEVICE(cuCtxSetCurrent, contexts[0]);
    for (gs_ticket ticket = 1; ticket <= 8; ticket += 4) {
        assert_true(device_submit(here, 0, stream, ticket));
        assert_true(device_submit(there, 1, NULL, ticket + 1));
        assert_true(device_submit(here, 0, NULL, ticket + 2));
        assert_true(device_submit(there, -1, far, ticket + 3));
    }
    backend->launch();
    DEVICE(cuStreamDestroy, far);
    finish_step();
    assert_ptr_equal(current_context(), contexts[0]);
    for (gs_ticket ticket = 1; ticket <= 8; ticket++)
        assert_true(firsts[ticket] == (ticket % 2 ? 1 : 2));
}

static void *probe_without_a_context(void *array)
{
    static gs_ticket ticket;
    gs_cuda_array *probed = array;
    bool ok = device_submit(*probed, 0, CU_STREAM_PER_THREAD, ++ticket) && device_submit(*probed, -1, NULL, ++ticket);
    backend->launch();
    return ok && !current_context() ? array : NULL;
}

static void threads_need_no_context_and_are_left_with_none(void **state)
{
    gs_cuda_array five = number(5);
    for (int i = 0; i < 2; i++) {
        pthread_t thread;
        void *result;
        pthread_create(&thread, NULL, probe_without_a_context, &five);
        pthread_join(thread, &result);
        assert_non_null(result);
    }
    finish_step();
    for (gs_ticket ticket = 1; ticket <= 4; ticket++)
        assert_true(firsts[ticket] == 5);
}

static void *halve_ten_times(void *array)
{
    bool found = false;
    gs_stats stats;
    for (int i = 0; i < 10; i++) {
        if (!gs_cuda_unscale(array, 1, 0.5f, CU_STREAM_PER_THREAD, &found) || found)
            return NULL;
    }
    return gs_cuda_measure(array, 1, CU_STREAM_PER_THREAD, &stats) && stats.first == 3 ? array : NULL;
}

static void scalers_on_several_threads_keep_apart(void **state)
{
    pthread_t threads[4];
    gs_cuda_array arrays[LENGTH(threads)];
    for (size_t i = 0; i < LENGTH(threads); i++)
        arrays[i] = number(3 * 1024);
    for (size_t i = 0; i < LENGTH(threads); i++)
        pthread_create(&threads[i], NULL, halve_ten_times, &arrays[i]);
    for (size_t i = 0; i < LENGTH(threads); i++) {
        void *result;
        pthread_join(threads[i], &result);
        assert_non_null(result);
    }
}

/* The double aborts if a capture is entered or spoilt. */
static void a_graph_capture_is_left_alone(void **state)
{
    gs_cuda_array one = number(1);
    CUstream captured;
    CUgraph graph;
    DEVICE(cuStreamCreate, &captured, CU_STREAM_DEFAULT);
    assert_true(device_submit(one, 0, captured, 1));
    backend->launch();
    const char *problem = gs_cuda_problem();

    DEVICE(cuStreamBeginCapture, captured, CU_STREAM_CAPTURE_MODE_GLOBAL);
    device_submit(one, 0, captured, 2); /* on the stream of the last probe, the capture is only noticed at the launch */
    backend->launch();
    assert_false(device_submit(one, 0, captured, 2));
    assert_false(device_submit(one, 0, NULL, 2));
    assert_ptr_equal(gs_cuda_problem(), problem);
    assert_true(device_submit(one, 0, stream, 3));
    assert_false(gs_cuda_multiply(&one, 1, 2, captured));
    assert_non_null(strstr(gs_cuda_problem(), "capturing"));
    finish_step();
    DEVICE(cuStreamEndCapture, captured, &graph);

    assert_true(device_submit(one, 0, captured, 4));
    finish_step();
    assert_true(firsts[1] == 1 && firsts[2] == NOT_DELIVERED && firsts[3] == 1 && firsts[4] == 1);
}

static void memory_that_the_device_cannot_read_is_refused(void **state)
{
    float on_host = 1;
    gs_cuda_array arrays[] = {number(6), {&on_host, GS_F32, 1}};
    assert_false(device_submit(arrays[1], -1, stream, 1));
    assert_true(device_submit(arrays[0], -1, stream, 2));
    assert_false(device_submit(arrays[1], -1, stream, 1));
    assert_false(gs_cuda_multiply(arrays, 2, 0.5f, stream));
    assert_string_equal(gs_cuda_problem(), "A tensor that was said to be in CUDA memory is not.");
    arrays[1] = (gs_cuda_array){arrays->data, GS_F64, 0};
    assert_false(device_submit(arrays[1], 0, stream, 1));
    assert_false(gs_cuda_multiply(arrays, 2, 0.5f, stream));
    backend->launch();

    DEVICE(cuCtxSetCurrent, contexts[1]);
    assert_false(device_submit(arrays[0], -1, NULL, 1));
    assert_string_equal(gs_cuda_problem(), "A tensor is on CUDA device 0, but its stream is on device 1.");
    assert_true(device_submit(arrays[0], 0, stream, 3));
    finish_step();
    assert_true(firsts[1] == NOT_DELIVERED && firsts[2] == 6 && firsts[3] == 6);
}

static void a_count_that_runs_past_the_memory_is_refused(void **state)
{
    gs_cuda_array right = number(6), too_long = {right.data, GS_F32, 2};
    assert_false(device_submit(too_long, -1, stream, 1));
    assert_true(device_submit(right, -1, stream, 2));
    assert_false(device_submit(too_long, -1, stream, 1));
    assert_false(gs_cuda_multiply(&too_long, 1, 0.5f, stream));
    assert_non_null(strstr(gs_cuda_problem(), "check its count"));
    finish_step();
    assert_true(firsts[1] == NOT_DELIVERED && firsts[2] == 6);
}

static void no_context_is_ever_created(void **state)
{
    gs_cuda_array one = number(1);
    device_close(1);
    assert_false(device_submit(one, 1, NULL, 1));
    assert_string_equal(gs_cuda_problem(), "CUDA device 1 has no context that this thread can use.");
    device_open(1);
}

static void a_wrong_kernel_is_caught_and_only_that_device_refused(void **state)
{
    const char *kernels[] = {GS_STATS_KERNEL, GS_MULTIPLY_KERNEL};
    for (size_t i = 0; i < LENGTH(kernels); i++) {
        close_devices(state);
        open_devices(state);
        gs_cuda_array one = number(1);
        cuda_double.broken = kernels[i];
        assert_false(device_submit(one, 0, stream, 1));
        assert_string_equal(gs_cuda_problem(), "The CUDA kernels failed their self-test on device 0.");
        cuda_double.broken = NULL;
        long launches = cuda_double.launches;
        assert_false(device_submit(one, 0, stream, 1));
        assert_false(gs_cuda_multiply(&one, 1, 2, stream));
        assert_int_equal(cuda_double.launches, launches);

        DEVICE(cuCtxSetCurrent, contexts[1]);
        assert_true(device_submit(number(2), 1, NULL, 2));
        finish_step();
        assert_true(firsts[1] == NOT_DELIVERED && firsts[2] == 2);
    }
}

static void a_device_reset_loses_only_what_was_in_flight(void **state)
{
    assert_true(device_submit(number(1), -1, NULL, 1)); /* only a C trainer resets, and it names no device */
    backend->launch();
    device_close(0);
    assert_ptr_equal(device_open(0), contexts[0]);
    assert_true(device_submit(number(2), -1, NULL, 2));
    finish_step();
    assert_true(firsts[1] == NOT_DELIVERED && firsts[2] == 2);
}

static void a_destroyed_context_is_not_touched(void **state)
{
    assert_true(device_submit(number(1), 0, NULL, 1));
    backend->launch();
    device_close(0);
    finish_step();
    assert_true(firsts[1] == NOT_DELIVERED);
    assert_string_equal(gs_cuda_problem(), "A CUDA context was destroyed before its last probes were read.");
    device_open(0);
}

static void memory_is_bounded_however_many_streams_there_are(void **state)
{
    gs_cuda_array one = number(1);
    gs_ticket ticket = 1;
    while (ticket < 1000 && device_submit(one, 0, device_stream(), ticket))
        ticket++;
    assert_in_range(ticket, GS_MAX_BATCHES + 1, 100);
    finish_step();
    assert_true(firsts[ticket - 1] == 1 && firsts[ticket] == NOT_DELIVERED);
    assert_true(device_submit(one, 0, stream, ticket));
    finish_step();
    assert_true(firsts[ticket] == 1);
}

static void sums_do_not_depend_on_the_order_of_blocks(void **state)
{
    static float values[100000];
    for (size_t i = 0; i < LENGTH(values); i++)
        values[i] = 1.0f / (float)(i * 7919 % 10007 + 1);
    gs_cuda_array array = {device_copy(values, sizeof values), GS_F32, LENGTH(values)};
    gs_stats stats[2];
    for (int i = 0; i < 2; i++) {
        cuda_double.reversed = !cuda_double.reversed;
        assert_true(gs_cuda_measure(&array, 1, stream, &stats[i]));
    }
    assert_memory_equal(&stats[0], &stats[1], sizeof *stats);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, open_devices, close_devices)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(healthy_steps_neither_wait_nor_allocate),
        TEST(batches_come_back_in_order_and_only_when_done),
        TEST(hundreds_of_probes_share_a_launch_and_thousands_a_batch),
        TEST(a_probe_sees_the_tensor_as_of_its_place_in_the_stream),
        TEST(a_gate_opens_on_inf_or_nan_and_only_for_its_batch),
        TEST(a_batch_spans_streams_and_devices),
        TEST(threads_need_no_context_and_are_left_with_none),
        TEST(scalers_on_several_threads_keep_apart),
        TEST(a_graph_capture_is_left_alone),
        TEST(memory_that_the_device_cannot_read_is_refused),
        TEST(a_count_that_runs_past_the_memory_is_refused),
        TEST(no_context_is_ever_created),
        TEST(a_wrong_kernel_is_caught_and_only_that_device_refused),
        TEST(a_device_reset_loses_only_what_was_in_flight),
        TEST(a_destroyed_context_is_not_touched),
        TEST(memory_is_bounded_however_many_streams_there_are),
        TEST(sums_do_not_depend_on_the_order_of_blocks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
