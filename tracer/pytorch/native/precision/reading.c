#include "tracer/pytorch/native/precision/reading.h"

#include "kernels/element.h"

#include <math.h>

static bridge_part sampling = {"Sampling 16-bit tensors", GS_NONE, false};

bool reading_stats(const tensor_view *view, gs_stats *stats)
{
    gs_ticket ticket = tensor_probe(view, GS_PASS_PEAK);
    if (ticket && !gs_probe_result(ticket))
        gs_probe_wait();
    const gs_stats *result = gs_probe_result(ticket);
    if (result)
        *stats = *result;
    return result;
}

static bool has_no_gaps(const tensor_view *view)
{
    int64_t span = 1;
    for (int i = 0; i < view->layout.ndim; i++) {
        if (view->strides[i] <= 0 && view->shape[i] > 1)
            return false;
        span += (view->shape[i] - 1) * view->strides[i];
    }
    return span == view->count;
}

static bool sample_on_device(const tensor_view *view, int count, int64_t stride, float *values)
{
    PyObject *list = bridge_call(&sampling, helper.sample, "(OiL)", view->plain, count, (long long)stride);
    bool is_whole = list && PyList_Size(list) == count;
    for (int i = 0; is_whole && i < count; i++)
        values[i] = (float)PyFloat_AsDouble(PyList_GetItem(list, i));
    Py_XDECREF(list);
    return is_whole;
}

int reading_sample(const tensor_view *view, float values[SAMPLED_ELEMENTS])
{
    if (view->count == 0 || view->is_copy || !has_no_gaps(view) || !tensor_is_readable(view))
        return 0;
    int count = view->count < SAMPLED_ELEMENTS ? (int)view->count : SAMPLED_ELEMENTS;
    int64_t stride = view->count / count;
    stride -= stride % 2 == 0; /* an even one may stay in one column of a matrix */
    if (view->place != ON_HOST)
        return sample_on_device(view, count, stride, values) ? count : 0;
    gs_dtype dtype = view->layout.dtype;
    const char *element = view->layout.data;
    for (int i = 0; i < count; i++, element += stride * (int64_t)gs_dtype_size(dtype))
        values[i] = (float)gs_value_of_bits(gs_load_bits(element, dtype), dtype);
    return count;
}

double spacing_at(double value, gs_dtype dtype)
{
    static const struct {
        float unit, least; /* the spacing at 1, and the smallest normal number */
    } types[] = {[GS_F16] = {0x1p-10f, 0x1p-14f},
                 [GS_BF16] = {0x1p-7f, 0x1p-126f},
                 [GS_F32] = {0x1p-23f, 0x1p-126f},
                 [GS_F64] = {0x1p-23f, 0x1p-126f}};
    const uint32_t exponent_bits = 0x7f800000;
    float power = gs_float_of_bits(gs_float_bits((float)value) & exponent_bits);
    return (double)(power > types[dtype].least ? power : types[dtype].least) * types[dtype].unit;
}
