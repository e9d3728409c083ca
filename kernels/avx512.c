/* A wider quick pass (see x86.h). With AVX2, arithmetic on the 16-bit types can be slower than memory. */
#include "kernels/implementation.h"

#ifdef __x86_64__

#include "kernels/x86.h"

#define AVX512 __attribute__((target("avx2,fma,f16c,popcnt,bmi2,avx512f,avx512bw,avx512dq")))

enum { VECTOR_BYTES = 64, STRIDE_BYTES = 4 * VECTOR_BYTES };

/* VBMI2 is not used. Processors older than it lower their clock for these instructions, and with it the trainer's. */
static bool supported(void)
{
    return gs_avx2.supported() && __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vbmi2");
}

typedef struct {
    __m512i peaks, nonzeros;
    __m512 squares[4], more_squares[4];
} wide_lanes;

AVX512 GS_SPECIALISED void add_squares(__m512 *sum, __m512 values)
{
    *sum = _mm512_fmadd_ps(values, values, *sum);
}

/* `upper` is the upper half of `bits`, which is cheaper to load again than to extract. */
AVX512 GS_SPECIALISED void add_vector(wide_lanes *sums, int slot, __m512i bits, __m256i upper, gs_dtype dtype)
{
    if (dtype == GS_F32) {
        __m512i magnitudes = _mm512_and_si512(bits, _mm512_set1_epi32(INT32_MAX));
        sums->peaks = _mm512_max_epi32(sums->peaks, magnitudes);
        sums->nonzeros = _mm512_add_epi16(sums->nonzeros, _mm512_min_epu32(magnitudes, _mm512_set1_epi32(1)));
        add_squares(&sums->squares[slot], _mm512_castsi512_ps(bits));
        return;
    }
    __m512i magnitudes = _mm512_and_si512(bits, _mm512_set1_epi16(INT16_MAX));
    sums->peaks = _mm512_max_epi16(sums->peaks, magnitudes);
    sums->nonzeros = _mm512_add_epi16(sums->nonzeros, _mm512_min_epu16(magnitudes, _mm512_set1_epi16(1)));
    if (dtype == GS_F16) {
        add_squares(&sums->squares[slot], _mm512_cvtph_ps(_mm512_castsi512_si256(bits)));
        add_squares(&sums->more_squares[slot], _mm512_cvtph_ps(upper));
    } else {
        add_squares(&sums->squares[slot], _mm512_castsi512_ps(_mm512_slli_epi32(bits, 16)));
        add_squares(&sums->more_squares[slot], _mm512_castsi512_ps(_mm512_and_si512(bits, _mm512_set1_epi32(~0xffff))));
    }
}

AVX512 GS_SPECIALISED __m512 sum_of_four(const __m512 *sums)
{
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

AVX512 GS_SPECIALISED gs_quick_sums quick_pass(const char *data, size_t bytes, gs_dtype dtype)
{
    wide_lanes sums = {0};
    size_t at = 0;
    for (; at + STRIDE_BYTES <= bytes; at += STRIDE_BYTES) {
        prefetch_ahead(data + at, STRIDE_BYTES);
#pragma GCC unroll 4
        for (int slot = 0; slot < STRIDE_BYTES / VECTOR_BYTES; slot++) {
            const __m256i_u *halves = (const __m256i_u *)(data + at + slot * VECTOR_BYTES);
            add_vector(&sums, slot, _mm512_loadu_si512(halves), _mm256_loadu_si256(halves + 1), dtype);
        }
    }
    if (at) {
        sums.squares[0] = sum_of_four(sums.squares);
        sums.more_squares[0] = sum_of_four(sums.more_squares);
    }
    for (; at < bytes; at += VECTOR_BYTES) {
        /* Bytes that the mask leaves out are not read. */
        __m512i bits = _mm512_maskz_loadu_epi8(_bzhi_u64(UINT64_MAX, bytes - at), data + at);
        add_vector(&sums, 0, bits, _mm512_extracti64x4_epi64(bits, 1), dtype);
    }
    __m512 squares = sums.squares[0] + sums.more_squares[0];
    return (gs_quick_sums){
        larger(_mm512_castsi512_si256(sums.peaks), _mm512_extracti64x4_epi64(sums.peaks, 1), dtype),
        _mm256_add_epi16(_mm512_castsi512_si256(sums.nonzeros), _mm512_extracti64x4_epi64(sums.nonzeros, 1)),
        _mm512_castps512_ps256(squares) + _mm512_extractf32x8_ps(squares, 1)};
}

AVX512 static void tally_run(const char *data, gs_dtype dtype, size_t count, gs_pass pass, gs_tally *tally)
{
    tally_blocks(quick_pass, data, dtype, count, pass, tally);
}

const gs_implementation gs_avx512 = {"avx512", supported, tally_run, gs_avx2_multiply};

#endif
