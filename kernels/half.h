/* Conversions between float and the two 16-bit formats, which C holds as their bits. Rounding is to nearest, ties to
 * even, whatever the floating-point mode. A NaN stays a NaN. */
#ifndef GS_HALF_H
#define GS_HALF_H

#include <stdint.h>
#include <string.h>

static inline uint32_t gs_float_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float gs_float_of_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint32_t gs_shift_to_nearest_even(uint32_t bits, unsigned shift)
{
    return (bits + (1u << (shift - 1)) - 1 + ((bits >> shift) & 1)) >> shift;
}

static inline float gs_f16_to_float(uint16_t half)
{
    uint32_t sign = (uint32_t)(half & 0x8000) << 16;
    uint32_t magnitude = half & 0x7fffu;
    if (magnitude < 0x0400)
        return gs_float_of_bits(sign | gs_float_bits((float)magnitude * 0x1p-24f));
    uint32_t rebias = magnitude >= 0x7c00 ? 255 - 31 : 127 - 15;
    return gs_float_of_bits(sign | ((magnitude << 13) + (rebias << 23)));
}

static inline uint16_t gs_f16_from_float(float value)
{
    uint32_t sign = (gs_float_bits(value) >> 16) & 0x8000;
    uint32_t magnitude = gs_float_bits(value) & 0x7fffffff;
    uint32_t exponent = magnitude >> 23;
    if (magnitude > 0x7f800000)
        return (uint16_t)(sign | 0x7e00 | ((magnitude >> 13) & 0x3ff));
    if (exponent > 127 + 15)
        return (uint16_t)(sign | 0x7c00);
    if (exponent >= 127 - 14)
        return (uint16_t)(sign | gs_shift_to_nearest_even(magnitude - ((127u - 15) << 23), 13));
    if (exponent < 127 - 25)
        return (uint16_t)sign;
    return (uint16_t)(sign | gs_shift_to_nearest_even((magnitude & 0x7fffff) | 0x800000, 126 - exponent));
}

static inline float gs_bf16_to_float(uint16_t half)
{
    return gs_float_of_bits((uint32_t)half << 16);
}

static inline uint16_t gs_bf16_from_float(float value)
{
    uint32_t bits = gs_float_bits(value);
    if ((bits & 0x7fffffff) > 0x7f800000)
        return (uint16_t)((bits >> 16) | 0x40);
    return (uint16_t)gs_shift_to_nearest_even(bits, 16);
}

#endif
