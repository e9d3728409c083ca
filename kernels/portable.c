/* The reference implementation: plain C, one element at a time, sums in double. */
#include "kernels/implementation.h"

static bool always(void)
{
    return true;
}

static void tally_element(uint64_t bits, gs_dtype dtype, gs_pass pass, gs_tally *tally)
{
    uint64_t magnitude = bits & ~gs_sign_bit(dtype);
    if (magnitude > gs_inf_bits(dtype)) {
        tally->nan_count++;
    } else if (magnitude == gs_inf_bits(dtype)) {
        tally->inf_count++;
        tally->negative_inf_count += bits != magnitude;
    } else {
        tally->peak_bits = magnitude > tally->peak_bits ? magnitude : tally->peak_bits;
        if (pass == GS_PASS_PEAK)
            return;
        gs_range range = gs_range_of(magnitude, dtype);
        double scaled = gs_value_of_bits(magnitude, dtype) * gs_range_factor(range);
        tally->squares[range] += scaled * scaled;
        tally->zero_count += magnitude == 0;
    }
}

static void tally_run(const char *data, gs_dtype dtype, size_t count, gs_pass pass, gs_tally *tally)
{
    gs_tally local = *tally; /* `data` could alias `tally`, which would keep it out of registers */
    for (size_t i = 0; i < count; i++)
        tally_element(gs_load_bits(data + i * gs_dtype_size(dtype), dtype), dtype, pass, &local);
    *tally = local;
}

static void store_product(char *element, uint64_t bits, gs_dtype dtype, float factor)
{
    if (dtype == GS_F64) {
        double product = gs_value_of_bits(bits, dtype) * factor;
        memcpy(element, &product, sizeof product);
    } else if (dtype == GS_F32) {
        float product = gs_float_of_bits((uint32_t)bits) * factor;
        memcpy(element, &product, sizeof product);
    } else {
        uint16_t product = dtype == GS_F16 ? gs_f16_from_float(gs_f16_to_float((uint16_t)bits) * factor)
                                           : gs_bf16_from_float(gs_bf16_to_float((uint16_t)bits) * factor);
        memcpy(element, &product, sizeof product);
    }
}

static bool multiply_run(char *data, gs_dtype dtype, size_t count, float factor)
{
    bool found = false;
    for (size_t i = 0; i < count; i++) {
        char *element = data + i * gs_dtype_size(dtype);
        uint64_t bits = gs_load_bits(element, dtype);
        found |= (bits & ~gs_sign_bit(dtype)) >= gs_inf_bits(dtype);
        store_product(element, bits, dtype, factor);
    }
    return found;
}

const gs_implementation gs_portable = {"portable", always, tally_run, multiply_run};
