/* Reads layers.csv into each layer's peaks, forward and backward. */
#include "analyzer/plot/run.h"

#include <math.h>
#include <string.h>
#include <strings.h>

typedef struct {
    int64_t step, inf_count, nan_count;
    double peak;
    const char *model, *layer, *tensor, *dtype;
} tensor_row;

static const field fields[] = {REQUIRED_FIELD(tensor_row, step, STEP),   REQUIRED_FIELD(tensor_row, layer, TEXT),
                               REQUIRED_FIELD(tensor_row, peak, NUMBER), FIELD(tensor_row, model, TEXT),
                               FIELD(tensor_row, tensor, TEXT),          FIELD(tensor_row, dtype, TEXT),
                               FIELD(tensor_row, inf_count, COUNT),      FIELD(tensor_row, nan_count, COUNT)};

static bool ends_in(const char *name, const char *ending)
{
    size_t length = strlen(name), wanted = strlen(ending);
    return length >= wanted && strcasecmp(name + length - wanted, ending) == 0;
}

static void keep_earlier(tensor_history *of, int64_t step, double peak)
{
    if (isnan(peak) || (of->has_earlier && step < of->earlier_step))
        return;
    of->earlier_peak = of->has_earlier && step == of->earlier_step ? fmax(of->earlier_peak, peak) : peak;
    of->earlier_step = step;
    of->has_earlier = true;
}

/* A peak holds until the next sample, also into a zoom that begins between the two. */
static void carry_into_zoom(tensor_history *of, int64_t first_step)
{
    bool begins_with_a_sample = of->peaks.all.count > 0 && of->peaks.all.first_step == first_step;
    if (of->has_earlier && isfinite(of->earlier_peak) && !begins_with_a_sample)
        bins_add(&of->peaks, first_step, of->earlier_peak);
}

/* An fp32 parameter's gradient counts too: in a layer that computes in fp16, it is made in fp16 and then widened. */
static bool take_tensor(void *context, const void *any_row, int64_t run, const csv *from)
{
    (void)run;
    run_data *into = context;
    const tensor_row *row = any_row;
    bool is_wanted = run_take_step(into, row->step);
    if (row->step > into->wanted.last)
        return true;
    into->has_layer_rows = true;
    bool is_fp16 = !*row->dtype || strcasecmp(row->dtype, "fp16") == 0, is_gradient = ends_in(row->tensor, ".grad");
    if (!is_fp16 && (!is_gradient || strcasecmp(row->tensor, "output.grad") == 0))
        return true;
    layer_history *owner = places_find(&into->layers, row->model, row->layer, from);
    if (!owner)
        return false;
    owner->computes_in_fp16 |= is_fp16;
    tensor_history *history = &owner->tensors[is_gradient ? BACKWARD : FORWARD];
    bool overflowed = !isfinite(row->peak) && (row->inf_count != 0 || row->nan_count != 0 || isinf(row->peak));
    if (!is_wanted)
        keep_earlier(history, row->step, overflowed ? INFINITY : row->peak);
    else if (isfinite(row->peak))
        bins_add(&history->peaks, row->step, row->peak);
    else if (overflowed)
        bins_add(&history->overflows, row->step, 1);
    return true;
}

/* Where one of a layer's gradients overflowed, the peak is only that of the others, and no sign that things eased. */
static void carry_over_overflows(tensor_history *of)
{
    const bin *overflow = of->overflows.list.items;
    size_t next = 0;
    for (size_t i = 1; i < of->peaks.list.count; i++) {
        bin *peak = &of->peaks.list.items[i];
        while (next < of->overflows.list.count && overflow[next].last_step < peak->first_step)
            next++;
        if (next < of->overflows.list.count && overflow[next].first_step <= peak->last_step)
            peak->high = fmax(peak->high, peak[-1].high);
    }
}

bool read_layers(run_data *into, const char *folder)
{
    static const row_layout layout = LAYOUT(TABLE_LAYERS, tensor_row, fields);
    if (table_exists(folder, TABLE_LAYERS) && !table_read(folder, &layout, into->number, take_tensor, into))
        return false;
    for (size_t i = 0; i < into->layers.list.count; i++) {
        tensor_history *tensors = into->layers.list.items[i]->tensors;
        for (direction way = FORWARD; way < DIRECTIONS; way++)
            carry_into_zoom(&tensors[way], into->shown.first);
        carry_over_overflows(&tensors[BACKWARD]);
    }
    return true;
}
