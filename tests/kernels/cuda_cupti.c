/* The log of kernel names, fed by the CUPTI double. */
#include "tests/kernels/device.h"
#include "tests/kernels/testing.h"
#include "tracer/cuda/launch_log.h"

#include <string.h>

static CUmodule module;
static char names[2 * GS_LOG_NAME_BYTES];

static CUfunction kernel(const char *name)
{
    CUfunction function;
    DEVICE(cuModuleGetFunction, &function, module, name);
    return function;
}

static void launch(CUfunction function)
{
    DEVICE(cuLaunchKernel, function, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL);
}

static const char *names_between(uint64_t from, uint64_t to)
{
    size_t length = gs_cupti_names(from, to, names, sizeof names);
    assert_int_equal(length, strlen(names));
    return names;
}

static void nothing_is_logged_until_it_is_started(void **state)
{
    launch(kernel("early"));
    assert_null(gs_cupti_start());
    assert_null(gs_cupti_start());
    assert_int_equal(gs_cupti_launches(), 0);
    assert_string_equal(names_between(0, UINT64_MAX), "");
}

static void the_trainers_launches_are_named_and_ours_are_not(void **state)
{
    uint64_t from = gs_cupti_launches();
    gs_cuda_array array = {device_copy(&(float){1}, sizeof(float)), GS_F32, 1};
    launch(kernel("_Z7softmaxP6__halfi"));
    assert_true(gs_cuda_multiply(&array, 1, 2, NULL));
    assert_true(gs_cuda_measure(&array, 1, NULL, &(gs_stats){0}));
    launch(kernel("gstrace_stats_of_the_user"));
    DEVICE(cuGraphLaunch, NULL, NULL);
    assert_int_equal(gs_cupti_launches(), from + 3);
    assert_string_equal(names_between(from, from + 9),
                        "_Z7softmaxP6__halfi\ngstrace_stats_of_the_user\ncuGraphLaunch\n");
    assert_string_equal(names_between(from + 1, from + 2), "gstrace_stats_of_the_user\n");
    assert_string_equal(names_between(from + 2, from), "");
}

static void only_whole_names_go_into_a_small_buffer(void **state)
{
    uint64_t from = gs_cupti_launches();
    launch(kernel("ab"));
    launch(kernel("cd"));
    const size_t lengths[] = {0, 0, 0, 0, 3, 3, 3, 6};
    for (size_t size = 0; size < LENGTH(lengths); size++) {
        memset(names, '#', sizeof names);
        assert_int_equal(gs_cupti_names(from, from + 2, names, size), lengths[size]);
        assert_int_equal(names[size], '#');
        assert_memory_equal(names, "ab\ncd\n", lengths[size]);
    }
}

static void old_launches_leave_the_log(void **state)
{
    uint64_t from = gs_cupti_launches();
    launch(kernel("gone"));
    launch(kernel("kept"));
    CUfunction filler = kernel("filler");
    for (int i = 0; i < GS_LOG_LAUNCHES - 1; i++)
        launch(filler);
    assert_string_equal(names_between(from, from + 3), "kept\nfiller\n");
}

static void long_names_are_cut_and_push_old_ones_out(void **state)
{
    enum { KEPT = GS_LOG_BYTES / GS_LOG_NAME_BYTES };
    static char name[GS_LOG_NAME_BYTES + 100];
    uint64_t from = gs_cupti_launches();
    memset(name, 'x', sizeof name - 1);
    for (int i = 0; i <= KEPT; i++) {
        *name = (char)('a' + i % 26);
        launch(kernel(name));
    }
    assert_string_equal(names_between(from, from + 1), "");
    for (int i = 1; i <= KEPT; i++) {
        assert_int_equal(*names_between(from + i, from + i + 1), 'a' + i % 26);
        assert_int_equal(strspn(names + 1, "x"), GS_LOG_NAME_BYTES - 2);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nothing_is_logged_until_it_is_started),
        cmocka_unit_test(the_trainers_launches_are_named_and_ours_are_not),
        cmocka_unit_test(only_whole_names_go_into_a_small_buffer),
        cmocka_unit_test(old_launches_leave_the_log),
        cmocka_unit_test(long_names_are_cut_and_push_old_ones_out),
    };
    device_open(0);
    DEVICE(cuModuleLoadData, &module, "the trainer's own");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
