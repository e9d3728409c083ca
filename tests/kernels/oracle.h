/* The right answers for the kernel suite, worked out slowly in long double with none of the product's code. */
#ifndef ORACLE_H
#define ORACLE_H

#include "kernels/stats.h"

#include <stdbool.h>

/* The exponents of a type's smallest subnormal and of its largest values. */
int lowest_exponent(gs_dtype dtype);
int highest_exponent(gs_dtype dtype);

long double get_element(const void *data, gs_dtype dtype, size_t index);

/* Rounds to nearest, ties to even. */
void set_element(void *data, gs_dtype dtype, size_t index, long double value);

/* Magnitudes from 2^low up to 2^(high + 1), of both signs, and some zeros. The same on every run. */
void fill_randomly(void *data, gs_dtype dtype, size_t count, int low, int high);

gs_stats right_stats(const gs_tensor *tensor);

/* These fail the running test. */
void assert_same_value(long double got, long double right);
void assert_stats(const gs_stats *got, const gs_stats *right, gs_pass pass);

#endif
