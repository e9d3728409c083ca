#include "tracer/pytorch/native/precision/narrow_adam.h"

#include "tracer/pytorch/native/optimizers.h"
#include "tracer/pytorch/native/precision/reading.h"

#include <math.h>

static int by_magnitude(const void *a, const void *b)
{
    float first = fabsf(*(const float *)a), second = fabsf(*(const float *)b);
    return (first > second) - (first < second);
}

typedef struct {
    gs_call call;
    const PyObject *coarsest;
    double elements, coarse_elements;
} survey;

static void see_weight(survey *of, const tensor_view *weight)
{
    float values[SAMPLED_ELEMENTS];
    int count = is_narrow(weight->layout.dtype) ? reading_sample(weight, values) : 0, coarse = 0;
    if (count == 0)
        return;
    for (int i = 0; i < count; i++) {
        values[i] = isfinite(values[i]) ? values[i] : 0;
        coarse += spacing_at(values[i], weight->layout.dtype) > 2 * of->call.narrow_adam.rate;
    }
    qsort(values, (size_t)count, sizeof *values, by_magnitude);
    double spacing = spacing_at(values[count / 2], weight->layout.dtype);
    if (!(spacing <= of->call.narrow_adam.spacing)) {
        of->call.narrow_adam.spacing = spacing;
        of->coarsest = weight->object;
    }
    of->call.flags |= flag_of_narrow(weight->layout.dtype);
    of->elements += (double)weight->count;
    of->coarse_elements += (double)weight->count * coarse / count;
}

/* For one group of parameters. */
static PyObject *py_see_narrow_adam(PyObject *self, PyObject *args)
{
    survey seen = {gs_call_of(GS_CALL_NARROW_ADAM, 0, 0), NULL, 0, 0};
    PyObject *weights, *each;
    unsigned char slot;
    int is_fused;
    if (!PyArg_ParseTuple(args, "biO!ddp", &slot, &seen.call.site, &PyList_Type, &weights, &seen.call.narrow_adam.rate,
                          &seen.call.narrow_adam.beta2, &is_fused))
        return NULL;
    seen.call.flags = is_fused ? GS_FUSED : 0;
    for (Py_ssize_t i = 0; i < PyList_Size(weights); i++) {
        tensor_view view;
        if (tensor_open_real(PyList_GetItem(weights, i), &view)) {
            see_weight(&seen, &view);
            tensor_close(&view);
        }
    }
    if (!seen.coarsest || slot >= GS_MAX_OPTIMIZERS)
        Py_RETURN_NONE;
    optimizers_refresh();
    for (size_t i = 0; (each = optimizers_parameter(slot, i, &seen.call.module)) && each != seen.coarsest; i++)
        continue;
    seen.call.narrow_adam.coarse_share = seen.coarse_elements / seen.elements;
    gs_loop_call(&seen.call, slot, 0, 0);
    Py_RETURN_NONE;
}

PyMethodDef narrow_adam_functions[] = {
    {"see_narrow_adam", py_see_narrow_adam, METH_VARARGS, NULL},
    {0},
};
