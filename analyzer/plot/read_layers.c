/* Reads layers.csv into each layer's peaks, forward and backward, and its gradient norms. */
#include "analyzer/plot/run.h"

#include <math.h>
#include <string.h>
#include <strings.h>

typedef struct {
    int64_t rank, optimizer, step, trainer_step, inf_count, nan_count;
    double peak, norm_post_unscale;
    const char *model, *layer, *tensor, *dtype;
} tensor_row;

static const field fields[] = {REQUIRED_FIELD(tensor_row, step, STEP),   REQUIRED_FIELD(tensor_row, layer, TEXT),
                               REQUIRED_FIELD(tensor_row, peak, NUMBER), FIELD(tensor_row, model, TEXT),
                               FIELD(tensor_row, tensor, TEXT),          FIELD(tensor_row, dtype, TEXT),
                               FIELD(tensor_row, inf_count, COUNT),      FIELD(tensor_row, nan_count, COUNT),
                               FIELD(tensor_row, rank, COUNT),           FIELD(tensor_row, optimizer, COUNT),
                               FIELD(tensor_row, trainer_step, COUNT),   FIELD(tensor_row, norm_post_unscale, NUMBER)};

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

/* The value is inf for an overflow, and NaN if it is unknown. */
static void add_sample(tensor_history *to, bool is_in_zoom, int64_t step, double value)
{
    if (!is_in_zoom)
        keep_earlier(to, step, value);
    else if (isfinite(value))
        bins_add(&to->peaks, step, value);
    else if (isinf(value))
        bins_add(&to->overflows, step, 1);
}

static void close_sum(layer_history *of)
{
    if (of->sum.is_open)
        add_sample(&of->norms, of->sum.is_in_zoom, of->sum.drawn_step, sqrt(of->sum.squares));
    of->sum.is_open = false;
}

static void add_to_norm(layer_history *of, norm_sum part)
{
    if (of->sum.rank != part.rank || of->sum.optimizer != part.optimizer || of->sum.step != part.step)
        close_sum(of);
    part.squares += of->sum.is_open ? of->sum.squares : 0;
    of->sum = part;
}

/* An fp32 parameter's gradient counts too: in a layer that computes in fp16, it is made in fp16 and then widened. */
static bool take_tensor(void *context, const void *any_row, int64_t run, const csv *from)
{
    (void)run;
    run_data *into = context;
    const tensor_row *row = any_row;
    int64_t step = run_drawn_step(into, row->step, row->trainer_step);
    zoom_side side = run_take_step(into, row->step, step);
    if (side == AFTER_ZOOM)
        return true;
    into->has_layer_rows = true;
    bool is_fp16 = !*row->dtype || strcasecmp(row->dtype, "fp16") == 0, is_gradient = ends_in(row->tensor, ".grad");
    bool is_of_a_parameter = is_gradient && strcasecmp(row->tensor, "output.grad") != 0;
    if (!is_fp16 && !is_of_a_parameter)
        return true;
    layer_history *owner = places_find(&into->layers, row->model, row->layer, from);
    if (!owner)
        return false;
    owner->computes_in_fp16 |= is_fp16;
    bool overflowed = !isfinite(row->peak) && (row->inf_count != 0 || row->nan_count != 0 || isinf(row->peak));
    add_sample(&owner->tensors[is_gradient ? BACKWARD : FORWARD], side == IN_ZOOM, step,
               overflowed ? INFINITY : row->peak);
    double norm = overflowed ? INFINITY : row->norm_post_unscale;
    if (is_of_a_parameter && !isnan(norm))
        add_to_norm(owner, (norm_sum){true, side == IN_ZOOM, row->rank, row->optimizer, row->step, step, norm * norm});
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
        layer_history *each = into->layers.list.items[i];
        tensor_history *tensors = each->tensors;
        close_sum(each);
        carry_into_zoom(&each->norms, into->shown.first);
        for (direction way = FORWARD; way < DIRECTIONS; way++)
            carry_into_zoom(&tensors[way], into->shown.first);
        carry_over_overflows(&tensors[BACKWARD]);
    }
    return true;
}
