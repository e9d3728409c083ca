/* The kernel suite on each implementation that this processor can run, and what only the host kernels promise. */
#include "kernels/float_mode.h"
#include "kernels/implementation.h"
#include "kernels/layout.h"
#include "kernels/multiply.h"
#include "tests/kernels/oracle.h"
#include "tests/kernels/suite.h"
#include "tests/kernels/testing.h"

#include <math.h>

#if defined(__x86_64__)
/* Flush to zero, subnormals are zero, round up, and every exception traps. */
#define HOSTILE_FLOAT_MODE 0xc040
#elif defined(__aarch64__)
#define HOSTILE_FLOAT_MODE 0x1400000 /* flush to zero, round up */
#else
#define HOSTILE_FLOAT_MODE GS_DEFAULT_FLOAT_MODE
#endif

static const gs_implementation *implementation;
static uint32_t callers_mode;

/* Whatever the caller's mode and status flags are, they must not matter and must not change. */
static bool stats_in_callers_mode(const gs_tensor *tensor, size_t bytes, gs_pass pass, gs_stats *stats)
{
    uint32_t before = gs_float_mode();
    gs_set_float_mode(callers_mode);
    gs_stats_with(implementation, tensor, pass, stats);
    uint32_t after = gs_float_mode();
    gs_set_float_mode(before);
    assert_int_equal(after, callers_mode);
    return true;
}

static bool multiply(void *data, gs_dtype dtype, size_t count, float factor)
{
    if (factor == 1 || implementation == gs_fastest_implementation())
        return gs_multiply_and_check(data, dtype, count, factor);
    return implementation->multiply(data, dtype, count, factor);
}

static void an_expanded_tensor_costs_only_its_memory(void **state)
{
    const float values[] = {3, 0, -INFINITY, 4, NAN};
    const int64_t shape[] = {1 << 30, 5, 1 << 30}, strides[] = {0, 1, 0};
    const uint64_t each = UINT64_C(1) << 60;
    gs_stats got;
    gs_stats_of(&(gs_tensor){values, GS_F32, 3, shape, strides}, GS_PASS_FULL, &got);
    assert_stats(&got, &(gs_stats){each, each, each, each, .peak = 4, .norm = 5 * 0x1p30, .first = 3}, GS_PASS_FULL);
}

static void a_billion_elements_keep_their_digits(void **state)
{
    enum { SIDE = 32000 };
    static uint16_t values[2 * SIDE];
    for (size_t i = 0; i < LENGTH(values); i++)
        values[i] = gs_f16_from_float(1.1f);
    const int64_t shape[] = {SIDE, SIDE}, strides[] = {1, 1}; /* overlapping rows, each of them read */
    double value = gs_f16_to_float(*values);
    gs_stats got;
    gs_stats_of(&(gs_tensor){values, GS_F16, 2, shape, strides}, GS_PASS_FULL, &got);
    assert_stats(&got, &(gs_stats){.peak = value, .norm = value * SIDE, .first = value}, GS_PASS_FULL);
}

static void channels_last_is_one_run(void **state)
{
    const int64_t shape[] = {2, 3, 5, 7}, strides[] = {105, 1, 21, 3};
    gs_layout layout;
    gs_layout_of(&(gs_tensor){NULL, GS_F16, 4, shape, strides}, &layout);
    assert_true(gs_layout_is_run(&layout));
    assert_int_equal(layout.axes[0].length, 210);
    assert_int_equal(layout.repeats, 1);
}

static void check_narrowing(float value)
{
    uint16_t right, got = gs_f16_from_float(value);
    set_element(&right, GS_F16, 0, value);
    assert_same_value(get_element(&got, GS_F16, 0), get_element(&right, GS_F16, 0));
    got = gs_bf16_from_float(value);
    set_element(&right, GS_BF16, 0, value);
    assert_same_value(get_element(&got, GS_BF16, 0), get_element(&right, GS_BF16, 0));
}

static void conversions_are_exact_or_nearest_even(void **state)
{
    for (uint32_t i = 0; i <= UINT16_MAX; i++) {
        uint16_t bits = (uint16_t)i;
        assert_same_value(gs_f16_to_float(bits), get_element(&bits, GS_F16, 0));
        assert_same_value(gs_bf16_to_float(bits), get_element(&bits, GS_BF16, 0));
    }
    /* Every tie of either type is a float whose low 12 bits are zero. */
    for (uint32_t high = 0; high < 1 << 20; high++) {
        for (uint32_t near = 0; near < 3; near++)
            check_narrowing(gs_float_of_bits((high << 12) + near - 1));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_expanded_tensor_costs_only_its_memory),
        cmocka_unit_test(a_billion_elements_keep_their_digits),
        cmocka_unit_test(channels_last_is_one_run),
        cmocka_unit_test(conversions_are_exact_or_nearest_even),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    const uint32_t modes[] = {GS_DEFAULT_FLOAT_MODE, HOSTILE_FLOAT_MODE};
    for (const gs_implementation *const *each = gs_implementations; (implementation = *each); each++) {
        if (!implementation->supported()) {
            print_message("[  SKIPPED ] %s: this processor cannot run it\n", implementation->name);
            continue;
        }
        for (size_t i = 0; i < LENGTH(modes); i++) {
            callers_mode = modes[i];
            failures +=
                run_kernel_suite(&(kernel_subject){implementation->name, false, stats_in_callers_mode, multiply});
        }
    }
    return failures;
}
