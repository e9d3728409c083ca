#include "analyzer/export/decimal.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum { DIGITS = DBL_DECIMAL_DIG, LEAST_PLAIN_EXPONENT = -4, WIDEST_POWER = 350 };

/* Bounds the relative error of one product with a power of ten in a 64-bit mantissa. */
static const double SCALING_ERROR = 0x1p-62;

char *put_whole(char *out, uint64_t value)
{
    char digits[20], *first = digits + sizeof digits;
    do
        *--first = (char)('0' + value % 10);
    while (value /= 10);
    return mempcpy(out, first, (size_t)(digits + sizeof digits - first));
}

static long double power_of_ten(int exponent)
{
    static long double powers[2 * WIDEST_POWER];
    long double *power = &powers[WIDEST_POWER + exponent];
    if (*power == 0)
        *power = powl(10, exponent);
    return *power;
}

/* The value's first 17 digits, rounded to 15 or 16 if that stays nearer to it than to either neighbouring double. */
static uint64_t leading_digits(double value, int *exponent)
{
    int binary_exponent;
    double mantissa = frexp(value, &binary_exponent);
    *exponent = (int)floor((binary_exponent - 1) * (M_LN2 / M_LN10));
    *exponent += value >= power_of_ten(*exponent + 1);
    long double scaled = value * power_of_ten(DIGITS - 1 - *exponent);
    uint64_t nearest = (uint64_t)llrintl(scaled);
    double excess = (double)(scaled - (long double)(int64_t)nearest);
    double gap = (double)nearest * (DBL_EPSILON / 2) / (mantissa == 0.5 ? 1 : mantissa);
    for (uint64_t unit = 100; unit > 1; unit /= 10) {
        uint64_t rounded = (nearest + unit / 2) / unit * unit;
        if (fabs((double)(int64_t)(nearest - rounded) + excess) < gap / 2 - SCALING_ERROR * (double)nearest)
            return rounded;
    }
    return nearest;
}

static char *put_with_point(char *out, const char *digits, int count, int before_point)
{
    out = mempcpy(out, digits, (size_t)before_point);
    if (count <= before_point)
        return out;
    *out++ = '.';
    return mempcpy(out, digits + before_point, (size_t)(count - before_point));
}

char *put_decimal(char *out, double value)
{
    if (LDBL_MANT_DIG < 64)
        return out + snprintf(out, LONGEST_DECIMAL, "%.*g", DIGITS, value);
    if (value < 0)
        *out++ = '-';
    value = fabs(value);
    if (value < 1e15 && value == (double)(int64_t)value)
        return put_whole(out, (uint64_t)value);

    int exponent;
    char digits[LONGEST_DECIMAL] = "";
    int count = (int)(put_whole(digits, leading_digits(value, &exponent)) - digits);
    exponent += count - DIGITS;
    while (count > 1 && digits[count - 1] == '0')
        count--;
    if (exponent >= 0 && exponent < DBL_DIG)
        return put_with_point(out, digits, count, exponent + 1);
    if (exponent < 0 && exponent >= LEAST_PLAIN_EXPONENT)
        return mempcpy(mempcpy(out, "0.000", (size_t)(1 - exponent)), digits, (size_t)count);
    out = mempcpy(put_with_point(out, digits, count, 1), exponent < 0 ? "e-" : "e+", 2);
    return put_whole(out, (uint64_t)(exponent < 0 ? -exponent : exponent));
}
