/* What each instruction set provides: kernels over adjacent elements. Strides, the floating-point mode and the choice
 * among implementations are dealt with once, in stats.c. */
#ifndef GS_IMPLEMENTATION_H
#define GS_IMPLEMENTATION_H

#include "kernels/element.h"

#include <stdbool.h>

/* Squares of fp64 values do not all fit in a double, so the very small and the very large are scaled and summed apart
 * (Blue's method). Every other type lies wholly in the middle range. */
typedef enum { GS_MIDDLE, GS_SMALL, GS_LARGE, GS_RANGES } gs_range;

/* Statistics so far. All zeros is the tally of nothing. */
typedef struct {
    uint64_t inf_count, negative_inf_count, nan_count, zero_count;
    uint64_t peak_bits;
    double squares[GS_RANGES];
} gs_tally;

/* The limits leave room to sum 2^64 squares. */
GS_SPECIALISED gs_range gs_range_of(uint64_t magnitude_bits, gs_dtype dtype)
{
    double magnitude = gs_value_of_bits(magnitude_bits, dtype);
    return dtype != GS_F64 ? GS_MIDDLE : magnitude > 0x1p400 ? GS_LARGE : magnitude < 0x1p-400 ? GS_SMALL : GS_MIDDLE;
}

/* What a value of that range is multiplied by before it is squared. */
static inline double gs_range_factor(gs_range range)
{
    return range == GS_LARGE ? 0x1p-600 : range == GS_SMALL ? 0x1p600 : 1;
}

typedef struct {
    const char *name;
    bool (*supported)(void);
    /* Adds `count` elements to the tally. Runs in the default floating-point mode. */
    void (*tally)(const char *data, gs_dtype dtype, size_t count, gs_pass pass, gs_tally *tally);
    /* As gs_multiply_and_check, for a factor other than 1. */
    bool (*multiply)(char *data, gs_dtype dtype, size_t count, float factor);
} gs_implementation;

extern const gs_implementation gs_portable, gs_avx2, gs_avx512;

/* All that were built, fastest first, then NULL. */
extern const gs_implementation *const gs_implementations[];

const gs_implementation *gs_fastest_implementation(void);

/* As gs_stats_of. */
void gs_stats_with(const gs_implementation *implementation, const gs_tensor *tensor, gs_pass pass, gs_stats *stats);

#endif
