/* The implementation for x86 with AVX2, FMA and F16C. x86.h describes its two passes. */
#include "kernels/implementation.h"

#ifdef __x86_64__

#include "kernels/x86.h"

#include <cpuid.h>

enum { VECTOR_BYTES = 32, STRIDE_BYTES = 4 * VECTOR_BYTES };

static bool supported(void)
{
    unsigned eax, ebx, ecx, edx;
    __builtin_cpu_init();
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __get_cpuid(1, &eax, &ebx, &ecx, &edx) &&
           (ecx & bit_F16C);
}

SPECIALISED __m256i broadcast(uint64_t bits, gs_dtype dtype)
{
    return dtype == GS_F64   ? _mm256_set1_epi64x((int64_t)bits)
           : dtype == GS_F32 ? _mm256_set1_epi32((int32_t)bits)
                             : _mm256_set1_epi16((int16_t)bits);
}

SPECIALISED __m256i equal(__m256i a, __m256i b, gs_dtype dtype)
{
    return dtype == GS_F64   ? _mm256_cmpeq_epi64(a, b)
           : dtype == GS_F32 ? _mm256_cmpeq_epi32(a, b)
                             : _mm256_cmpeq_epi16(a, b);
}

SPECIALISED __m256i magnitudes_of(__m256i bits, gs_dtype dtype)
{
    return _mm256_and_si256(bits, broadcast(gs_sign_bit(dtype) - 1, dtype));
}

SPECIALISED __m256i are_finite(__m256i magnitudes, gs_dtype dtype)
{
    return greater(broadcast(gs_inf_bits(dtype), dtype), magnitudes, dtype);
}

SPECIALISED uint64_t count_true(__m256i mask, gs_dtype dtype)
{
    return (unsigned)__builtin_popcount((unsigned)_mm256_movemask_epi8(mask)) / gs_dtype_size(dtype);
}

/* One half of a vector of 16-bit elements, as floats. Which elements make a half differs with the type. */
SPECIALISED __m256 floats_of(__m256i bits, int half, gs_dtype dtype)
{
    if (dtype == GS_F16)
        return _mm256_cvtph_ps(half ? _mm256_extracti128_si256(bits, 1) : _mm256_castsi256_si128(bits));
    return _mm256_castsi256_ps(half ? _mm256_and_si256(bits, _mm256_set1_epi32(~0xffff)) : _mm256_slli_epi32(bits, 16));
}

SPECIALISED __m256i load(const char *data)
{
    return _mm256_loadu_si256((const __m256i_u *)data);
}

/* Fewer bytes than a vector, in some order, among zeros. Nothing beyond them is read. */
SPECIALISED __m256i load_tail(const char *data, size_t bytes)
{
    __m128i sixteen = bytes & 16 ? _mm_loadu_si128((const __m128i_u *)data) : _mm_setzero_si128();
    uint64_t eight = bytes & 8 ? gs_load_bits(data + (bytes & 16), GS_F64) : 0;
    uint64_t four = bytes & 4 ? gs_load_bits(data + (bytes & 24), GS_F32) : 0;
    uint64_t two = bytes & 2 ? gs_load_bits(data + (bytes & 28), GS_F16) : 0;
    return _mm256_set_m128i(_mm_set_epi64x((int64_t)(two << 32 | four), (int64_t)eight), sixteen);
}

SPECIALISED __m256i load_up_to(const char *data, size_t bytes)
{
    return bytes >= VECTOR_BYTES ? load(data) : load_tail(data, bytes);
}

/* The careful pass. */

/* Tallies all but the squares, and returns the block's finite peak. */
SPECIALISED uint64_t count_block(const char *data, size_t bytes, gs_dtype dtype, gs_tally *tally)
{
    __m256i inf = broadcast(gs_inf_bits(dtype), dtype), peak = _mm256_setzero_si256();
    __m256i negative_inf = broadcast(gs_inf_bits(dtype) | gs_sign_bit(dtype), dtype);
    uint64_t infs = 0, negative_infs = 0, nans = 0, zeros = 0;
    for (size_t at = 0; at < bytes; at += VECTOR_BYTES) {
        __m256i bits = load_up_to(data + at, bytes - at), magnitudes = magnitudes_of(bits, dtype);
        infs += count_true(equal(magnitudes, inf, dtype), dtype);
        negative_infs += count_true(equal(bits, negative_inf, dtype), dtype);
        nans += count_true(greater(magnitudes, inf, dtype), dtype);
        zeros += count_true(equal(magnitudes, _mm256_setzero_si256(), dtype), dtype);
        peak = larger(peak, magnitudes & are_finite(magnitudes, dtype), dtype);
    }
    tally->inf_count += infs;
    tally->negative_inf_count += negative_infs;
    tally->nan_count += nans;
    tally->zero_count += zeros - -bytes % VECTOR_BYTES / gs_dtype_size(dtype); /* less those from load_tail */
    return largest_lane(peak, dtype);
}

SPECIALISED __m256d wide_squares_of(__m256 values)
{
    __m256d low = _mm256_cvtps_pd(_mm256_castps256_ps128(values));
    __m256d high = _mm256_cvtps_pd(_mm256_extractf128_ps(values, 1));
    return _mm256_fmadd_pd(low, low, high * high);
}

SPECIALISED double sum_finite_squares(const char *data, size_t bytes, gs_dtype dtype, gs_range range)
{
    __m256d sum = _mm256_setzero_pd(), factor = _mm256_set1_pd(gs_range_factor(range));
    for (size_t at = 0; at < bytes; at += VECTOR_BYTES) {
        __m256i finite = magnitudes_of(load_up_to(data + at, bytes - at), dtype);
        finite &= are_finite(finite, dtype);
        if (dtype == GS_F64) {
            __m256d scaled = _mm256_castsi256_pd(finite) * factor;
            sum += scaled * scaled;
        } else if (dtype == GS_F32) {
            sum += wide_squares_of(_mm256_castsi256_ps(finite));
        } else {
            sum += wide_squares_of(floats_of(finite, 0, dtype)) + wide_squares_of(floats_of(finite, 1, dtype));
        }
    }
    return sum_of_doubles(sum);
}

SPECIALISED void careful_pass_of(const char *data, size_t bytes, gs_dtype dtype, gs_pass pass, gs_tally *tally)
{
    uint64_t peak_bits = count_block(data, bytes, dtype, tally);
    raise_peak(tally, peak_bits);
    gs_range range = gs_range_of(peak_bits, dtype);
    if (pass == GS_PASS_FULL && peak_bits)
        tally->squares[range] += sum_finite_squares(data, bytes, dtype, range);
}

AVX2 __attribute__((noinline)) void gs_careful_pass(const char *data, size_t bytes, gs_dtype dtype, gs_pass pass,
                                                    gs_tally *tally)
{
    if (dtype == GS_F16)
        careful_pass_of(data, bytes, GS_F16, pass, tally);
    else if (dtype == GS_BF16)
        careful_pass_of(data, bytes, GS_BF16, pass, tally);
    else if (dtype == GS_F32)
        careful_pass_of(data, bytes, GS_F32, pass, tally);
    else
        careful_pass_of(data, bytes, GS_F64, pass, tally);
}

/* The quick pass, for all types but fp64. */

/* Several of each, so that one addition need not wait for the last. More would not stay in registers. */
typedef struct {
    __m256i peaks[2], nonzeros;
    __m256 squares[4];
} lanes;

SPECIALISED void add_vector(lanes *sums, int slot, __m256i bits, gs_dtype dtype)
{
    __m256i magnitudes = magnitudes_of(bits, dtype);
    sums->peaks[slot % 2] = larger(sums->peaks[slot % 2], magnitudes, dtype);
    __m256i ones = broadcast(1, dtype);
    ones = dtype == GS_F32 ? _mm256_min_epu32(magnitudes, ones) : _mm256_min_epu16(magnitudes, ones);
    sums->nonzeros = _mm256_add_epi16(sums->nonzeros, ones);
    if (dtype == GS_F32) {
        sums->squares[slot] =
            _mm256_fmadd_ps(_mm256_castsi256_ps(bits), _mm256_castsi256_ps(bits), sums->squares[slot]);
    } else {
        __m256 low = floats_of(bits, 0, dtype), high = floats_of(bits, 1, dtype);
        sums->squares[slot] += _mm256_fmadd_ps(low, low, high * high);
    }
}

SPECIALISED gs_quick_sums quick_pass(const char *data, size_t bytes, gs_dtype dtype)
{
    lanes sums = {0};
    size_t at = 0;
    for (; at + STRIDE_BYTES <= bytes; at += STRIDE_BYTES) {
        prefetch_ahead(data + at, STRIDE_BYTES);
#pragma GCC unroll 4
        for (int slot = 0; slot < STRIDE_BYTES / VECTOR_BYTES; slot++)
            add_vector(&sums, slot, load(data + at + slot * VECTOR_BYTES), dtype);
    }
    for (; at + VECTOR_BYTES <= bytes; at += VECTOR_BYTES)
        add_vector(&sums, 0, load(data + at), dtype);
    if (at < bytes)
        add_vector(&sums, 1, load_tail(data + at, bytes - at), dtype);

    __m256 squares = (sums.squares[0] + sums.squares[1]) + (sums.squares[2] + sums.squares[3]);
    return (gs_quick_sums){larger(sums.peaks[0], sums.peaks[1], dtype), sums.nonzeros, squares};
}

AVX2 static void tally_run(const char *data, gs_dtype dtype, size_t count, gs_pass pass, gs_tally *tally)
{
    tally_blocks(quick_pass, data, dtype, count, pass, tally);
}

/* Multiplication. */

/* As gs_bf16_from_float, in the low half of each lane. A NaN from a multiplication is already quiet. */
SPECIALISED __m256i round_to_bf16(__m256 values)
{
    __m256i bits = _mm256_castps_si256(values);
    __m256i bias = _mm256_add_epi32(_mm256_set1_epi32(0x7fff), _mm256_srli_epi32(bits, 16) & _mm256_set1_epi32(1));
    __m256i are_numbers = _mm256_castps_si256(_mm256_cmp_ps(values, values, _CMP_ORD_Q));
    return _mm256_srli_epi32(_mm256_add_epi32(bits, bias & are_numbers), 16);
}

SPECIALISED __m256i products_of(__m256i bits, gs_dtype dtype, float factor)
{
    if (dtype == GS_F64)
        return _mm256_castpd_si256(_mm256_castsi256_pd(bits) * (double)factor);
    if (dtype == GS_F32)
        return _mm256_castps_si256(_mm256_castsi256_ps(bits) * factor);
    __m256 low = floats_of(bits, 0, dtype) * factor, high = floats_of(bits, 1, dtype) * factor;
    if (dtype == GS_BF16)
        return round_to_bf16(low) | _mm256_slli_epi32(round_to_bf16(high), 16);
    return _mm256_set_m128i(_mm256_cvtps_ph(high, _MM_FROUND_TO_NEAREST_INT),
                            _mm256_cvtps_ph(low, _MM_FROUND_TO_NEAREST_INT));
}

SPECIALISED bool multiply_vectors(char *data, gs_dtype dtype, size_t count, float factor)
{
    size_t bytes = count * gs_dtype_size(dtype), at = 0;
    __m256i peak = _mm256_setzero_si256();
    for (; at + VECTOR_BYTES <= bytes; at += VECTOR_BYTES) {
        __m256i bits = load(data + at);
        peak = larger(peak, magnitudes_of(bits, dtype), dtype);
        _mm256_storeu_si256((__m256i_u *)(data + at), products_of(bits, dtype, factor));
    }
    bool found = largest_lane(peak, dtype) >= gs_inf_bits(dtype);
    if (at < bytes)
        found |= gs_portable.multiply(data + at, dtype, (bytes - at) / gs_dtype_size(dtype), factor);
    return found;
}

AVX2 bool gs_avx2_multiply(char *data, gs_dtype dtype, size_t count, float factor)
{
    return dtype == GS_F16    ? multiply_vectors(data, GS_F16, count, factor)
           : dtype == GS_BF16 ? multiply_vectors(data, GS_BF16, count, factor)
           : dtype == GS_F32  ? multiply_vectors(data, GS_F32, count, factor)
                              : multiply_vectors(data, GS_F64, count, factor);
}

const gs_implementation gs_avx2 = {"avx2", supported, tally_run, gs_avx2_multiply};

#endif
