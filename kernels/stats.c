/* Walks a tensor of any strides as runs of adjacent elements, and turns their tally into statistics. */
#include "kernels/stats.h"

#include "kernels/float_mode.h"
#include "kernels/implementation.h"
#include "kernels/layout.h"

enum {
    GATHER_BYTES = 4096, /* on the stack, and within the first-level cache */
    SHORT_ROW = 16       /* below this many elements, copying a row is cheaper than a call for it */
};

typedef struct {
    const gs_implementation *implementation;
    gs_dtype dtype;
    gs_pass pass;
    gs_tally *tally;
    size_t gathered_bytes;
    char gathered[GATHER_BYTES];
} walk;

static void tally_gathered(walk *w)
{
    w->implementation->tally(w->gathered, w->dtype, w->gathered_bytes / gs_dtype_size(w->dtype), w->pass, w->tally);
    w->gathered_bytes = 0;
}

GS_SPECIALISED void gather(walk *w, const char *row, gs_axis axis, size_t size)
{
    size_t used = w->gathered_bytes;
    for (size_t i = 0; i < axis.length; i++, used += size) {
        if (used == GATHER_BYTES) {
            w->gathered_bytes = used;
            tally_gathered(w);
            used = 0;
        }
        memcpy(w->gathered + used, row + i * axis.stride * size, size);
    }
    w->gathered_bytes = used;
}

static void walk_axis(walk *w, const char *data, const gs_axis *axes, int axis)
{
    size_t size = gs_dtype_size(w->dtype);
    if (axis > 0) {
        for (size_t i = 0; i < axes[axis].length; i++)
            walk_axis(w, data + i * axes[axis].stride * size, axes, axis - 1);
    } else if (axes->stride == 1 && axes->length >= SHORT_ROW) {
        w->implementation->tally(data, w->dtype, axes->length, w->pass, w->tally);
    } else if (size == 2) {
        gather(w, data, *axes, 2);
    } else if (size == 4) {
        gather(w, data, *axes, 4);
    } else {
        gather(w, data, *axes, 8);
    }
}

/* Returns how often each tallied element occurs in the tensor. Kept out of line, with its large stack frame. */
__attribute__((noinline)) static uint64_t tally_strided(const gs_implementation *implementation,
                                                        const gs_tensor *tensor, gs_pass pass, gs_tally *tally)
{
    gs_layout layout;
    gs_layout_of(tensor, &layout);
    if (layout.repeats == 0)
        return 0;
    walk w; /* an initialiser would clear the buffer */
    w.implementation = implementation;
    w.dtype = tensor->dtype;
    w.pass = pass;
    w.tally = tally;
    w.gathered_bytes = 0;
    walk_axis(&w, tensor->data, layout.axes, layout.axis_count - 1);
    tally_gathered(&w);
    return layout.repeats;
}

/* The number of elements of a row-major tensor, which most are. 0 for any other. */
static size_t contiguous_count(const gs_tensor *tensor)
{
    size_t count = 1;
    for (int dim = tensor->ndim - 1; dim >= 0; dim--) {
        if (tensor->shape[dim] != 1 && (tensor->shape[dim] <= 0 || (size_t)tensor->strides[dim] != count))
            return 0;
        count *= (size_t)tensor->shape[dim];
    }
    return count;
}

/* The sum is taken at the scale of the peak's range. Two ranges below it, nothing can show. */
static double norm_of(const gs_tally *tally, gs_dtype dtype, double repeats)
{
    gs_range range = gs_range_of(tally->peak_bits, dtype);
    if (dtype != GS_F64)
        return __builtin_sqrt(tally->squares[GS_MIDDLE] * repeats);
    double below = range == GS_SMALL ? 0 : tally->squares[range == GS_LARGE ? GS_MIDDLE : GS_SMALL];
    double step = gs_range_factor(GS_LARGE);
    return __builtin_sqrt((tally->squares[range] + below * step * step) * repeats) / gs_range_factor(range);
}

void gs_stats_with(const gs_implementation *implementation, const gs_tensor *tensor, gs_pass pass, gs_stats *stats)
{
    uint32_t mode = gs_enter_default_float_mode();
    gs_dtype dtype = tensor->dtype;
    gs_tally tally = {0};
    uint64_t repeats = 1;
    size_t count = contiguous_count(tensor);
    if (count)
        implementation->tally(tensor->data, dtype, count, pass, &tally);
    else
        repeats = tally_strided(implementation, tensor, pass, &tally);
    *stats = (gs_stats){
        .inf_count = tally.inf_count * repeats,
        .negative_inf_count = tally.negative_inf_count * repeats,
        .nan_count = tally.nan_count * repeats,
        .zero_count = tally.zero_count * repeats,
        .peak = gs_value_of_bits(tally.peak_bits, dtype),
        .norm = pass == GS_PASS_FULL ? norm_of(&tally, dtype, (double)repeats) : 0,
        .first = repeats ? gs_value_of_bits(gs_load_bits(tensor->data, dtype), dtype) : 0,
    };
    gs_restore_float_mode(mode);
}

void gs_stats_of(const gs_tensor *tensor, gs_pass pass, gs_stats *stats)
{
    gs_stats_with(gs_fastest_implementation(), tensor, pass, stats);
}
