/* The implementation for x86 with AVX2, FMA and F16C.
 *
 * A run is cut into blocks that fit the first-level cache. The quick pass over a block assumes that all is finite and
 * that squares fit in a float. The block's peak tells whether that was so; if not, the careful pass reads it again. */
#include "kernels/implementation.h"

#ifdef __x86_64__

#include <cpuid.h>
#include <immintrin.h>

#define AVX2 __attribute__((target("avx2,fma,f16c,popcnt")))
#define SPECIALISED AVX2 GS_SPECIALISED

enum {
    VECTOR_BYTES = 32,
    LINE_BYTES = 64,
    STRIDE_BYTES = 128,
    BLOCK_BYTES = 8192,   /* each float lane adds at most 64 squares, so a norm is off by 2e-6 at the very worst */
    PREFETCH_BYTES = 2048 /* far enough ahead to hide memory's latency, and to cross pages, as hardware will not */
};

/* With a block's peak between these, float squares cannot overflow, and those that vanish are too small to show. */
static const double QUICK_PEAK_MIN = 0x1p-40, QUICK_PEAK_MAX = 0x1p50;

static bool supported(void)
{
    unsigned eax, ebx, ecx, edx;
    __builtin_cpu_init();
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __get_cpuid(1, &eax, &ebx, &ecx, &edx) &&
           (ecx & bit_F16C);
}

/* Lanes as wide as the type. */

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

SPECIALISED __m256d widen_and_add(__m256 lanes)
{
    return _mm256_cvtps_pd(_mm256_castps256_ps128(lanes) + _mm256_extractf128_ps(lanes, 1));
}

SPECIALISED double sum_of_doubles(__m256d lanes)
{
    __m128d sum = _mm256_castpd256_pd128(lanes) + _mm256_extractf128_pd(lanes, 1);
    return sum[0] + sum[1];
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

/* How many of the zeros in a block's vectors load_tail put there. */
SPECIALISED size_t padding_of(size_t bytes, gs_dtype dtype)
{
    return -bytes % VECTOR_BYTES / gs_dtype_size(dtype);
}

SPECIALISED void raise_peak(gs_tally *tally, uint64_t peak_bits)
{
    tally->peak_bits = peak_bits > tally->peak_bits ? peak_bits : tally->peak_bits;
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
    tally->zero_count += zeros - padding_of(bytes, dtype);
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

AVX2 __attribute__((noinline)) static void careful_pass(const char *data, size_t bytes, gs_dtype dtype, gs_pass pass,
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

typedef struct {
    __m256i peak, zeros;
    __m256 squares[8]; /* independent sums hide the latency of the additions */
} lanes;

SPECIALISED void add_vector(lanes *sums, int slot, __m256i bits, gs_dtype dtype, gs_pass pass)
{
    __m256i magnitudes = magnitudes_of(bits, dtype);
    sums->peak = larger(sums->peak, magnitudes, dtype);
    if (pass == GS_PASS_PEAK)
        return;
    __m256i zeros = equal(magnitudes, _mm256_setzero_si256(), dtype);
    sums->zeros = dtype == GS_F32 ? _mm256_sub_epi32(sums->zeros, zeros) : _mm256_sub_epi16(sums->zeros, zeros);
    __m256 values = dtype == GS_F32 ? _mm256_castsi256_ps(bits) : floats_of(bits, 0, dtype);
    sums->squares[slot] = _mm256_fmadd_ps(values, values, sums->squares[slot]);
    if (dtype != GS_F32) {
        values = floats_of(bits, 1, dtype);
        sums->squares[4 + slot] = _mm256_fmadd_ps(values, values, sums->squares[4 + slot]);
    }
}

SPECIALISED bool quick_pass_holds(uint64_t peak_bits, gs_dtype dtype, gs_pass pass)
{
    if (pass == GS_PASS_PEAK || dtype == GS_F16 || peak_bits == 0)
        return peak_bits < gs_inf_bits(dtype);
    double peak = gs_value_of_bits(peak_bits, dtype);
    return peak >= QUICK_PEAK_MIN && peak <= QUICK_PEAK_MAX;
}

/* Returns false, with nothing tallied, if the block needs the careful pass. */
SPECIALISED bool quick_pass(const char *data, size_t bytes, gs_dtype dtype, gs_pass pass, gs_tally *tally)
{
    lanes sums = {0};
    size_t at = 0;
    for (; at + STRIDE_BYTES <= bytes; at += STRIDE_BYTES) {
        /* A prefetch is a hint: beyond the tensor it neither faults nor reads. */
        __builtin_prefetch(data + at + PREFETCH_BYTES);
        __builtin_prefetch(data + at + PREFETCH_BYTES + LINE_BYTES);
#pragma GCC unroll 4
        for (int slot = 0; slot < STRIDE_BYTES / VECTOR_BYTES; slot++)
            add_vector(&sums, slot, load(data + at + slot * VECTOR_BYTES), dtype, pass);
    }
    for (; at + VECTOR_BYTES <= bytes; at += VECTOR_BYTES)
        add_vector(&sums, 0, load(data + at), dtype, pass);
    if (at < bytes)
        add_vector(&sums, 1, load_tail(data + at, bytes - at), dtype, pass);

    uint64_t peak_bits = largest_lane(sums.peak, dtype);
    if (!quick_pass_holds(peak_bits, dtype, pass))
        return false;
    raise_peak(tally, peak_bits);
    if (pass == GS_PASS_FULL) {
        __m256 *s = sums.squares, squares = (s[0] + s[1]) + (s[2] + s[3]);
        if (dtype != GS_F32)
            squares += (s[4] + s[5]) + (s[6] + s[7]);
        tally->squares[GS_MIDDLE] += sum_of_doubles(widen_and_add(squares));
        tally->zero_count += sum_of_counts(sums.zeros) - padding_of(bytes, dtype);
    }
    return true;
}

SPECIALISED void tally_blocks(const char *data, gs_dtype dtype, size_t count, gs_pass pass, gs_tally *tally)
{
    size_t total = count * gs_dtype_size(dtype);
    for (size_t at = 0; at < total; at += BLOCK_BYTES) {
        size_t bytes = total - at < BLOCK_BYTES ? total - at : BLOCK_BYTES;
        bool done =
            dtype != GS_F64 && (pass == GS_PASS_FULL ? quick_pass(data + at, bytes, dtype, GS_PASS_FULL, tally)
                                                     : quick_pass(data + at, bytes, dtype, GS_PASS_PEAK, tally));
        if (!done)
            careful_pass(data + at, bytes, dtype, pass, tally);
    }
}

AVX2 static void tally_run(const char *data, gs_dtype dtype, size_t count, gs_pass pass, gs_tally *tally)
{
    if (dtype == GS_F16)
        tally_blocks(data, GS_F16, count, pass, tally);
    else if (dtype == GS_BF16)
        tally_blocks(data, GS_BF16, count, pass, tally);
    else if (dtype == GS_F32)
        tally_blocks(data, GS_F32, count, pass, tally);
    else
        tally_blocks(data, GS_F64, count, pass, tally);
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

AVX2 static bool multiply_run(char *data, gs_dtype dtype, size_t count, float factor)
{
    return dtype == GS_F16    ? multiply_vectors(data, GS_F16, count, factor)
           : dtype == GS_BF16 ? multiply_vectors(data, GS_BF16, count, factor)
           : dtype == GS_F32  ? multiply_vectors(data, GS_F32, count, factor)
                              : multiply_vectors(data, GS_F64, count, factor);
}

const gs_implementation gs_avx2 = {"avx2", supported, tally_run, multiply_run};

#endif
