/* Reads values at once, from any device. */
#ifndef GS_READING_H
#define GS_READING_H

#include "tracer/pytorch/native/op_hooks.h"
#include "tracer/pytorch/native/tensor.h"

enum { SAMPLED_ELEMENTS = 128 };

/* False if the tensor cannot be read. */
bool reading_stats(const tensor_view *view, gs_stats *stats);

/* Evenly spread elements of a tensor whose memory has no gaps, in the order of that memory: the same ones of any two
 * with equal shape and strides. Gives how many, or 0. */
int reading_sample(const tensor_view *view, float values[SAMPLED_ELEMENTS]);

/* The distance from a value of this type to the next larger one. */
double spacing_at(double value, gs_dtype dtype);

static inline bool is_narrow(gs_dtype dtype)
{
    return gs_dtype_size(dtype) == 2;
}

static inline uint32_t flag_of_narrow(gs_dtype dtype)
{
    return dtype == GS_F16 ? GS_IN_FP16 : GS_IN_BF16;
}

#endif
