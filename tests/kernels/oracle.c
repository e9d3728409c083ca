/* Elements are taken apart and put together from the definition of a binary floating-point format. */
#include "tests/kernels/oracle.h"

#include "tests/kernels/testing.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* The product promises 1e-5. */
static const double NORM_TOLERANCE = 2e-6;

static const int FRACTION_BITS[] = {[GS_F16] = 10, [GS_BF16] = 7, [GS_F32] = 23, [GS_F64] = 52};

int highest_exponent(gs_dtype dtype)
{
    return dtype == GS_F16 ? 15 : dtype == GS_F64 ? 1023 : 127;
}

int lowest_exponent(gs_dtype dtype)
{
    return 1 - highest_exponent(dtype) - FRACTION_BITS[dtype];
}

long double get_element(const void *data, gs_dtype dtype, size_t index)
{
    const char *element = (const char *)data + index * gs_dtype_size(dtype);
    union {
        uint16_t bits;
        float single;
        double wide;
    } as;
    memcpy(&as, element, gs_dtype_size(dtype));
    if (dtype == GS_F32 || dtype == GS_F64)
        return dtype == GS_F32 ? as.single : as.wide;
    int one = 1 << FRACTION_BITS[dtype], fraction = as.bits % one, exponent = (as.bits & 0x7fff) / one;
    double magnitude = exponent > 2 * highest_exponent(dtype) ? (fraction ? NAN : INFINITY)
                       : exponent ? ldexp(one + fraction, lowest_exponent(dtype) + exponent - 1)
                                  : ldexp(fraction, lowest_exponent(dtype));
    return as.bits >> 15 ? -magnitude : magnitude;
}

static uint16_t sixteen_bits_of(double value, gs_dtype dtype)
{
    int fraction_bits = FRACTION_BITS[dtype], inf = (2 * highest_exponent(dtype) + 1) << fraction_bits;
    int bits = isnan(value) ? inf + 1 : isinf(value) ? inf : 0;
    if (isfinite(value) && value != 0) {
        int unit = (int)fmax(ilogb(value) - fraction_bits, lowest_exponent(dtype));
        bits = ((unit - lowest_exponent(dtype)) << fraction_bits) + (int)nearbyint(ldexp(fabs(value), -unit));
        bits = bits < inf ? bits : inf;
    }
    return (uint16_t)(signbit(value) ? 0x8000 | bits : bits);
}

void set_element(void *data, gs_dtype dtype, size_t index, long double value)
{
    char *element = (char *)data + index * gs_dtype_size(dtype);
    if (dtype == GS_F64)
        memcpy(element, &(double){(double)value}, sizeof(double));
    else if (dtype == GS_F32)
        memcpy(element, &(float){(float)value}, sizeof(float));
    else
        memcpy(element, &(uint16_t){sixteen_bits_of((double)value, dtype)}, sizeof(uint16_t));
}

static uint32_t random_bits(void)
{
    static uint64_t state = 1;
    state = state * UINT64_C(6364136223846793005) + 1442695040888963407;
    return (uint32_t)(state >> 32);
}

void fill_randomly(void *data, gs_dtype dtype, size_t count, int low, int high)
{
    for (size_t i = 0; i < count; i++) {
        double significand = random_bits() % 8 ? 1 + 0.99 * random_bits() / 0x1p32 : 0;
        int exponent = low + (int)(random_bits() % (unsigned)(high - low + 1));
        set_element(data, dtype, i, ldexp(random_bits() % 2 ? significand : -significand, exponent));
    }
}

static void add_elements(const gs_tensor *tensor, int dim, size_t index, gs_stats *stats, long double *squares)
{
    if (dim < tensor->ndim) {
        for (int64_t i = 0; i < tensor->shape[dim]; i++)
            add_elements(tensor, dim + 1, index + (size_t)(i * tensor->strides[dim]), stats, squares);
        return;
    }
    long double value = get_element(tensor->data, tensor->dtype, index);
    stats->first = index == 0 ? (double)value : stats->first;
    stats->nan_count += isnan(value) != 0;
    stats->inf_count += isinf(value) != 0;
    stats->negative_inf_count += isinf(value) && value < 0;
    stats->zero_count += value == 0;
    if (isfinite(value)) {
        stats->peak = fmax(stats->peak, fabs((double)value));
        *squares += value * value;
    }
}

gs_stats right_stats(const gs_tensor *tensor)
{
    gs_stats stats = {0};
    long double squares = 0;
    add_elements(tensor, 0, 0, &stats, &squares);
    stats.norm = (double)sqrtl(squares);
    return stats;
}

void assert_same_value(long double got, long double right)
{
    if (isnan(right) ? !isnan(got) : got != right || !signbit(got) != !signbit(right))
        fail_msg("got %La, not %La", got, right);
}

void assert_stats(const gs_stats *got, const gs_stats *right, gs_pass pass)
{
    assert_int_equal(got->inf_count, right->inf_count);
    assert_int_equal(got->negative_inf_count, right->negative_inf_count);
    assert_int_equal(got->nan_count, right->nan_count);
    assert_same_value(got->peak, right->peak);
    assert_same_value(got->first, right->first);
    if (pass == GS_PASS_PEAK)
        return;
    assert_int_equal(got->zero_count, right->zero_count);
    double tolerance = isinf(right->norm) ? 0 : NORM_TOLERANCE * right->norm + (right->norm ? DBL_TRUE_MIN : 0);
    if (got->norm != right->norm && !(fabs(got->norm - right->norm) <= tolerance))
        fail_msg("the norm is %.17g, not %.17g", got->norm, right->norm);
}
