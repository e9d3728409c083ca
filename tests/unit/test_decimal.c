/* Numbers in an export read back exactly, and look as people write them. */
#include "analyzer/export/decimal.h"

#include <float.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

static const char *written(double value)
{
    static char buffer[LONGEST_DECIMAL + 1];
    *put_decimal(buffer, value) = '\0';
    return buffer;
}

static void check_round_trip(double value)
{
    if (isfinite(value) && strtod(written(value), NULL) != value)
        fail_msg("%a was written as %s", value, written(value));
}

static void check_with_neighbours(double value)
{
    check_round_trip(nextafter(value, 0));
    check_round_trip(value);
    check_round_trip(nextafter(value, INFINITY));
}

static void every_double_reads_back(void **state)
{
    (void)state;
    for (int exponent = -1074; exponent <= 1024; exponent++)
        check_with_neighbours(ldexp(1, exponent));
    for (int exponent = -323; exponent <= 308; exponent++)
        check_with_neighbours(pow(10, exponent));
    uint64_t bits = 1;
    for (int i = 0; i < 500000; i++) {
        bits = bits * 6364136223846793005u + 1442695040888963407u;
        double any;
        memcpy(&any, &bits, sizeof any);
        check_round_trip(any);
        check_round_trip(ldexp((double)(bits >> 11), i % 80 - 70));
    }
}

static void round_numbers_stay_short(void **state)
{
    (void)state;
    if (LDBL_MANT_DIG < 64)
        skip();
    const char *numbers[] = {"0", "65536", "-0.1", "0.0003", "1e-5", "4.7e-38", "123.456", "1e+15", "2.5e+300"};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        assert_string_equal(written(strtod(numbers[i], NULL)), numbers[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_double_reads_back),
                                       cmocka_unit_test(round_numbers_stay_short)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
