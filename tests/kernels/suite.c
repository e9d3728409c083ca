/* Tensors lie against pages that cannot be read, so that a stray access ends the test. */
#include "tests/kernels/suite.h"

#include "tests/kernels/oracle.h"
#include "tests/kernels/testing.h"

#include <math.h>
#include <string.h>
#include <sys/mman.h>

enum { ARENA_BYTES = 32 << 20, GUARD_BYTES = 1 << 16, ALL_HALVES = 1 << 16 };

#define FOR_EACH_TYPE(dtype) for (gs_dtype dtype = GS_F16; (dtype) <= (subject->on_device ? GS_F32 : GS_F64); (dtype)++)

static const kernel_subject *subject;
static char *arena;

static int map_arena(void **state)
{
    char *guarded = mmap(NULL, ARENA_BYTES + 2 * GUARD_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    arena = guarded + GUARD_BYTES;
    return guarded == MAP_FAILED ? -1 : mprotect(arena, ARENA_BYTES, PROT_READ | PROT_WRITE);
}

static int unmap_arena(void **state)
{
    return munmap(arena - GUARD_BYTES, ARENA_BYTES + 2 * GUARD_BYTES);
}

static char *at_end(gs_dtype dtype, size_t count)
{
    return arena + ARENA_BYTES - count * gs_dtype_size(dtype);
}

static size_t span_of(const gs_tensor *tensor)
{
    size_t span = 1;
    for (int dim = 0; dim < tensor->ndim; dim++) {
        if (tensor->shape[dim] == 0)
            return 0;
        span += (size_t)((tensor->shape[dim] - 1) * tensor->strides[dim]);
    }
    return span;
}

static bool measure(const gs_tensor *tensor, gs_pass pass, gs_stats *stats)
{
    memset(stats, 0xff, sizeof *stats);
    return subject->stats(tensor, span_of(tensor) * gs_dtype_size(tensor->dtype), pass, stats);
}

static void check_against(const gs_tensor *tensor, gs_stats right)
{
    /* A device has only the one pass. */
    for (gs_pass pass = GS_PASS_FULL; pass <= (subject->on_device ? GS_PASS_FULL : GS_PASS_PEAK); pass++) {
        gs_stats got;
        assert_true(measure(tensor, pass, &got));
        assert_stats(&got, &right, pass);
    }
}

static void check_unless_refused(const gs_tensor *tensor, bool fit_for_device)
{
    gs_stats unused;
    if (subject->on_device && !fit_for_device)
        assert_false(measure(tensor, GS_PASS_FULL, &unused));
    else
        check_against(tensor, right_stats(tensor));
}

#define VECTOR(data, dtype, count) (&(gs_tensor){data, dtype, 1, (int64_t[]){(int64_t)(count)}, (int64_t[]){1}})

static void check_vector(const void *data, gs_dtype dtype, size_t count)
{
    check_unless_refused(VECTOR(data, dtype, count), true);
}

static void fill_with(char *data, gs_dtype dtype, size_t count, long double value)
{
    set_element(data, dtype, 0, value);
    for (size_t done = gs_dtype_size(dtype), all = count * done; done < all; done *= 2)
        memcpy(data + done, data, done < all - done ? done : all - done);
}

static uint16_t *all_halves(void)
{
    uint16_t *halves = (uint16_t *)at_end(GS_F16, ALL_HALVES);
    for (int i = 0; i < ALL_HALVES; i++)
        halves[i] = (uint16_t)i;
    return halves;
}

static void a_known_answer(void **state)
{
    const double values[] = {-3, 0, INFINITY, 4, NAN, -INFINITY, -0.0, 12, -INFINITY};
    FOR_EACH_TYPE(dtype)
    {
        for (size_t i = 0; i < LENGTH(values); i++)
            set_element(arena, dtype, i, values[i]);
        check_against(VECTOR(arena, dtype, LENGTH(values)),
                      (gs_stats){3, 2, 1, 2, .peak = 12, .norm = 13, .first = -3});
    }
}

static void check_length_at_both_ends(gs_dtype dtype, size_t count)
{
    char *places[] = {arena, at_end(dtype, count)};
    for (size_t i = 0; i < LENGTH(places); i++) {
        fill_randomly(places[i], dtype, count, -3, 3);
        check_vector(places[i], dtype, count);
    }
}

static void lengths_around_every_boundary(void **state)
{
    FOR_EACH_TYPE(dtype)
    {
        for (size_t count = 0; count <= (subject->on_device ? 18 : 140); count++)
            check_length_at_both_ends(dtype, count);
        for (size_t count = 256; count <= 1 << 16; count *= 2) {
            for (size_t near = count - 1; near <= count + 1; near++)
                check_length_at_both_ends(dtype, near);
        }
    }
}

static void every_alignment(void **state)
{
    FOR_EACH_TYPE(dtype)
    {
        for (size_t offset = 0; offset < 32; offset++) {
            memset(arena, 0xff, 1024); /* NaN all around */
            size_t count = offset % 4 ? 3 : 75;
            fill_randomly(arena + offset, dtype, count, -3, 3);
            check_unless_refused(VECTOR(arena + offset, dtype, count), offset % gs_dtype_size(dtype) == 0);
        }
    }
}

static void a_special_value_in_every_place(void **state)
{
    enum { COUNT = 95 };
    const double specials[] = {INFINITY, -INFINITY, NAN, -NAN, -1000};
    FOR_EACH_TYPE(dtype)
    {
        char *data = at_end(dtype, COUNT);
        for (size_t place = 0; place < COUNT; place++) {
            fill_randomly(data, dtype, COUNT, -3, 3);
            set_element(data, dtype, place, specials[place % LENGTH(specials)]);
            check_vector(data, dtype, COUNT);
        }
    }
}

static void nothing_but_one_special_value(void **state)
{
    enum { COUNT = 70001 }; /* more than a 16-bit counter holds */
    const double specials[] = {0, -0.0, INFINITY, -INFINITY, NAN};
    FOR_EACH_TYPE(dtype)
    {
        for (size_t i = 0; i < LENGTH(specials); i++) {
            fill_with(at_end(dtype, COUNT), dtype, COUNT, specials[i]);
            check_vector(at_end(dtype, COUNT), dtype, COUNT);
        }
    }
}

static void every_16_bit_value(void **state)
{
    const uint16_t *halves = all_halves();
    size_t group = subject->on_device ? 512 : 1;
    for (gs_dtype dtype = GS_F16; dtype <= GS_BF16; dtype++) {
        check_vector(halves, dtype, ALL_HALVES);
        for (size_t at = 0; at < ALL_HALVES; at += group)
            check_vector(halves + at, dtype, group);
    }
}

static void every_magnitude(void **state)
{
    enum { COUNT = 150 };
    FOR_EACH_TYPE(dtype)
    {
        char *data = at_end(dtype, COUNT);
        for (int exponent = lowest_exponent(dtype); exponent <= highest_exponent(dtype); exponent++) {
            fill_randomly(data, dtype, COUNT, exponent - 3, exponent);
            check_vector(data, dtype, COUNT);
        }
    }
}

/* Sums kept at different scales must be brought together. */
static void magnitudes_that_drift_along_the_tensor(void **state)
{
    enum { PIECE = 4100, PIECES = 4 };
    const int boundaries[] = {-1030, -400, -126, -63, -40, -14, 50, 64, 400};
    FOR_EACH_TYPE(dtype)
    {
        for (size_t i = 0; i < LENGTH(boundaries); i++) {
            if (boundaries[i] < lowest_exponent(dtype) || boundaries[i] > highest_exponent(dtype))
                continue;
            for (int piece = 0; piece < PIECES; piece++) {
                int exponent = boundaries[i] + piece - PIECES / 2;
                fill_randomly(arena + piece * PIECE * gs_dtype_size(dtype), dtype, PIECE, exponent, exponent);
            }
            check_vector(arena, dtype, PIECE * PIECES);
        }
        fill_randomly(arena, dtype, PIECE, lowest_exponent(dtype), highest_exponent(dtype));
        check_vector(arena, dtype, PIECE);
    }
}

/* Equal terms make rounding errors pile up instead of cancelling. */
static void a_long_sum_keeps_its_digits(void **state)
{
    FOR_EACH_TYPE(dtype)
    {
        size_t count = (17 << 20) / gs_dtype_size(dtype); /* on a device, more blocks than a block has threads */
        fill_with(arena, dtype, count, 1.1);
        double value = (double)get_element(arena, dtype, 0);
        gs_stats got, right = {.peak = value, .norm = value * sqrt((double)count), .first = value};
        assert_true(measure(VECTOR(arena, dtype, count), GS_PASS_FULL, &got));
        assert_stats(&got, &right, GS_PASS_FULL);
    }
}

static void results_repeat_bit_for_bit(void **state)
{
    enum { COUNT = 200000 };
    FOR_EACH_TYPE(dtype)
    {
        fill_randomly(arena, dtype, COUNT, -12, 12);
        gs_stats first, again;
        assert_true(measure(VECTOR(arena, dtype, COUNT), GS_PASS_FULL, &first));
        for (int repeat = 0; repeat < 3; repeat++) {
            assert_true(measure(VECTOR(arena, dtype, COUNT), GS_PASS_FULL, &again));
            assert_memory_equal(&first, &again, sizeof first);
        }
    }
}

static const struct {
    bool dense;
    int ndim;
    int64_t shape[GS_MAX_DIMS], strides[GS_MAX_DIMS];
} LAYOUTS[] = {
    {true, 0, {0}, {0}},                      /* a scalar */
    {true, 2, {37, 53}, {1, 37}},             /* transposed */
    {true, 4, {2, 3, 5, 7}, {105, 1, 21, 3}}, /* channels_last */
    {true, 4, {1, 9, 1, 4}, {999, 4, 0, 1}},  /* any stride where the length is 1 */
    {true, 3, {4, 0, 5}, {0, 7, 1}},          /* empty */
    {true, 12, {2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2}, {4, 2048, 1, 64, 2, 512, 8, 1024, 32, 16, 256, 128}},
    {false, 1, {5000}, {3}},             /* a column */
    {false, 2, {900, 3}, {5, 1}},        /* short rows with gaps */
    {false, 2, {9, 100}, {301, 1}},      /* long rows with gaps */
    {false, 3, {6, 7, 8}, {2, 200, 14}}, /* gaps everywhere */
    {false, 3, {4, 33, 5}, {0, 1, 0}},   /* expanded */
    {false, 2, {50, 20}, {1, 1}},        /* overlapping windows */
    {false, 3, {3, 3, 4}, {4, 4, 1}},    /* equal strides */
};

static void every_kind_of_layout(void **state)
{
    FOR_EACH_TYPE(dtype)
    {
        for (size_t i = 0; i < LENGTH(LAYOUTS); i++) {
            gs_tensor tensor = {NULL, dtype, LAYOUTS[i].ndim, LAYOUTS[i].shape, LAYOUTS[i].strides};
            size_t span = span_of(&tensor);
            char *data = at_end(dtype, span);
            fill_randomly(data, dtype, span, -3, 3);
            for (size_t at = 5; at < span; at += 11)
                set_element(data, dtype, at, at % 2 ? NAN : -INFINITY);
            tensor.data = span ? data : NULL;
            check_unless_refused(&tensor, LAYOUTS[i].dense);
        }
    }
}

static void check_multiply(char *data, gs_dtype dtype, size_t count, float factor)
{
    bool nonfinite = false;
    for (size_t i = 0; i < count; i++) {
        long double value = get_element(data, dtype, i);
        nonfinite |= !isfinite(value);
        set_element(arena, dtype, i, dtype == GS_F64 ? (double)value * factor : (float)value * factor);
    }
    memset(data - 16, 0x3c, 16);
    assert_int_equal(subject->multiply_and_check(data, dtype, count, factor), nonfinite);
    assert_memory_equal(data - 16, "<<<<<<<<<<<<<<<<", 16);
    for (size_t i = 0; i < count; i++)
        assert_same_value(get_element(data, dtype, i), get_element(arena, dtype, i));
}

static void products_are_rounded_from_fp32(void **state)
{
    const float factors[] = {0x1p-16f, 0.3f, 1, 1.5f, 0x1p100f, 0, NAN};
    FOR_EACH_TYPE(dtype)
    {
        for (size_t i = 0; i < LENGTH(factors); i++) {
            char *data = at_end(dtype, ALL_HALVES);
            if (gs_dtype_size(dtype) == 2)
                all_halves();
            else
                fill_randomly(data, dtype, ALL_HALVES, lowest_exponent(dtype), highest_exponent(dtype));
            check_multiply(data, dtype, ALL_HALVES, factors[i]);
        }
    }
}

static void the_check_sees_every_element_before_it_is_multiplied(void **state)
{
    enum { COUNT = 43 };
    FOR_EACH_TYPE(dtype)
    {
        for (size_t place = 0; place <= COUNT; place++) {
            fill_randomly(at_end(dtype, place), dtype, place, highest_exponent(dtype) - 1, highest_exponent(dtype));
            check_multiply(at_end(dtype, place), dtype, place, 8); /* overflows, yet nothing was found */
            fill_randomly(at_end(dtype, COUNT), dtype, COUNT, -3, 3);
            set_element(at_end(dtype, COUNT), dtype, place % COUNT, place % 2 ? NAN : -INFINITY);
            check_multiply(at_end(dtype, COUNT), dtype, COUNT, place % 3 ? 0.25f : 1);
        }
    }
}

int run_kernel_suite(const kernel_subject *tested)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_known_answer),
        cmocka_unit_test(lengths_around_every_boundary),
        cmocka_unit_test(every_alignment),
        cmocka_unit_test(a_special_value_in_every_place),
        cmocka_unit_test(nothing_but_one_special_value),
        cmocka_unit_test(every_16_bit_value),
        cmocka_unit_test(every_magnitude),
        cmocka_unit_test(magnitudes_that_drift_along_the_tensor),
        cmocka_unit_test(a_long_sum_keeps_its_digits),
        cmocka_unit_test(results_repeat_bit_for_bit),
        cmocka_unit_test(every_kind_of_layout),
        cmocka_unit_test(products_are_rounded_from_fp32),
        cmocka_unit_test(the_check_sees_every_element_before_it_is_multiplied),
    };
    subject = tested;
    print_message("The kernel suite on %s\n", subject->name);
    return cmocka_run_group_tests_name(subject->name, tests, map_arena, unmap_arena);
}
