/* What the AVX2 and AVX-512 implementations share.
 *
 * A run is cut into blocks that fit the first-level cache. The quick pass over a block assumes that all is finite and
 * that squares fit in a float. The block's peak tells whether that was so; if not, the careful pass reads it again. */
#ifndef GS_X86_H
#define GS_X86_H

#include "kernels/implementation.h"

#include <immintrin.h>

#define AVX2 __attribute__((target("avx2,fma,f16c,popcnt")))
#define SPECIALISED AVX2 GS_SPECIALISED

enum {
    LINE_BYTES = 64,
    BLOCK_BYTES = 8192,   /* a float lane adds some 64 terms, so a norm is off by 2e-6 at the very worst */
    PREFETCH_BYTES = 2048 /* far enough ahead to hide memory's latency, and to cross pages, as hardware will not */
};

/* With a block's peak between these, float squares cannot overflow, and those that vanish are too small to show. */
static const double QUICK_PEAK_MIN = 0x1p-40, QUICK_PEAK_MAX = 0x1p50;

/* A block's sums, still in lanes. */
typedef struct {
    __m256i peaks;    /* magnitudes, in lanes as wide as the type */
    __m256i nonzeros; /* counts, in 16-bit lanes */
    __m256 squares;
} gs_quick_sums;

/* For all types but fp64. It is inlined, so the sums that a pass does not use cost nothing. */
typedef gs_quick_sums gs_quick_pass(const char *data, size_t bytes, gs_dtype dtype);

void gs_careful_pass(const char *data, size_t bytes, gs_dtype dtype, gs_pass pass, gs_tally *tally);
bool gs_avx2_multiply(char *data, gs_dtype dtype, size_t count, float factor);

/* A prefetch is a hint: beyond the tensor it neither faults nor reads. */
SPECIALISED void prefetch_ahead(const char *data, size_t bytes)
{
#pragma GCC unroll 4
    for (size_t line = 0; line < bytes; line += LINE_BYTES)
        __builtin_prefetch(data + PREFETCH_BYTES + line);
}

SPECIALISED __m256i greater(__m256i a, __m256i b, gs_dtype dtype)
{
    return dtype == GS_F64   ? _mm256_cmpgt_epi64(a, b)
           : dtype == GS_F32 ? _mm256_cmpgt_epi32(a, b)
                             : _mm256_cmpgt_epi16(a, b);
}

SPECIALISED __m256i larger(__m256i a, __m256i b, gs_dtype dtype)
{
    return dtype == GS_F64   ? _mm256_blendv_epi8(b, a, greater(a, b, dtype))
           : dtype == GS_F32 ? _mm256_max_epi32(a, b)
                             : _mm256_max_epi16(a, b);
}

SPECIALISED uint64_t largest_lane(__m256i lanes, gs_dtype dtype)
{
    lanes = larger(lanes, _mm256_castsi128_si256(_mm256_extracti128_si256(lanes, 1)), dtype);
    if (gs_dtype_size(dtype) == 2)
        return (uint16_t)~_mm_cvtsi128_si32(_mm_minpos_epu16(~_mm256_castsi256_si128(lanes)));
    lanes = larger(lanes, _mm256_srli_si256(lanes, 8), dtype);
    if (dtype == GS_F64)
        return (uint64_t)_mm_cvtsi128_si64(_mm256_castsi256_si128(lanes));
    return (uint32_t)_mm256_cvtsi256_si32(larger(lanes, _mm256_srli_si256(lanes, 4), dtype));
}

/* For lanes whose sum fits in 16 bits. */
SPECIALISED uint64_t sum_of_counts(__m256i lanes)
{
    __m128i sum = _mm_add_epi16(_mm256_castsi256_si128(lanes), _mm256_extracti128_si256(lanes, 1));
    sum = _mm_add_epi16(sum, _mm_unpackhi_epi64(sum, sum));
    return ((uint64_t)_mm_cvtsi128_si64(sum) * UINT64_C(0x0001000100010001)) >> 48;
}

SPECIALISED double sum_of_doubles(__m256d lanes)
{
    __m128d sum = _mm256_castpd256_pd128(lanes) + _mm256_extractf128_pd(lanes, 1);
    return sum[0] + sum[1];
}

SPECIALISED void raise_peak(gs_tally *tally, uint64_t peak_bits)
{
    tally->peak_bits = peak_bits > tally->peak_bits ? peak_bits : tally->peak_bits;
}

SPECIALISED bool quick_pass_holds(uint64_t peak_bits, gs_dtype dtype, gs_pass pass)
{
    if (pass == GS_PASS_PEAK || dtype == GS_F16 || peak_bits == 0)
        return peak_bits < gs_inf_bits(dtype);
    double peak = gs_value_of_bits(peak_bits, dtype);
    return peak >= QUICK_PEAK_MIN && peak <= QUICK_PEAK_MAX;
}

SPECIALISED void tally_block(gs_quick_pass *quick_pass, const char *data, size_t bytes, gs_dtype dtype, gs_pass pass,
                             gs_tally *tally)
{
    gs_quick_sums sums = quick_pass(data, bytes, dtype);
    uint64_t peak_bits = largest_lane(sums.peaks, dtype);
    if (!quick_pass_holds(peak_bits, dtype, pass)) {
        gs_careful_pass(data, bytes, dtype, pass, tally);
        return;
    }
    raise_peak(tally, peak_bits);
    if (pass == GS_PASS_FULL) {
        __m128 squares = _mm256_castps256_ps128(sums.squares) + _mm256_extractf128_ps(sums.squares, 1);
        tally->squares[GS_MIDDLE] += sum_of_doubles(_mm256_cvtps_pd(squares));
        tally->zero_count += bytes / gs_dtype_size(dtype) - sum_of_counts(sums.nonzeros);
    }
}

SPECIALISED void tally_blocks_of(gs_quick_pass *quick_pass, const char *data, gs_dtype dtype, size_t count,
                                 gs_pass pass, gs_tally *tally)
{
    size_t total = count * gs_dtype_size(dtype);
    for (size_t at = 0; at < total; at += BLOCK_BYTES) {
        size_t bytes = total - at < BLOCK_BYTES ? total - at : BLOCK_BYTES;
        if (dtype == GS_F64)
            gs_careful_pass(data + at, bytes, dtype, pass, tally);
        else if (pass == GS_PASS_FULL)
            tally_block(quick_pass, data + at, bytes, dtype, GS_PASS_FULL, tally);
        else
            tally_block(quick_pass, data + at, bytes, dtype, GS_PASS_PEAK, tally);
    }
}

/* An implementation's `tally`, given its quick pass, which is compiled in for each type and pass. */
SPECIALISED void tally_blocks(gs_quick_pass *quick_pass, const char *data, gs_dtype dtype, size_t count, gs_pass pass,
                              gs_tally *tally)
{
    if (dtype == GS_F16)
        tally_blocks_of(quick_pass, data, GS_F16, count, pass, tally);
    else if (dtype == GS_BF16)
        tally_blocks_of(quick_pass, data, GS_BF16, count, pass, tally);
    else if (dtype == GS_F32)
        tally_blocks_of(quick_pass, data, GS_F32, count, pass, tally);
    else
        tally_blocks_of(quick_pass, data, GS_F64, count, pass, tally);
}

#endif
