/* Sorts a tensor's dimensions by stride and merges those that continue one another. */
#include "kernels/layout.h"

static void insert_axis(gs_layout *layout, gs_axis axis)
{
    int at = layout->axis_count++;
    for (; at > 0 && layout->axes[at - 1].stride > axis.stride; at--)
        layout->axes[at] = layout->axes[at - 1];
    layout->axes[at] = axis;
}

static void merge_axes(gs_layout *layout)
{
    gs_axis *last = layout->axes;
    for (int i = 1; i < layout->axis_count; i++) {
        if (layout->axes[i].stride == last->stride * last->length)
            last->length *= layout->axes[i].length;
        else
            *++last = layout->axes[i];
    }
    layout->axis_count = (int)(last - layout->axes) + 1;
}

void gs_layout_of(const gs_tensor *tensor, gs_layout *layout)
{
    layout->repeats = 1;
    layout->axis_count = 0;
    layout->axes[0] = (gs_axis){.length = 1, .stride = 1};
    for (int dim = tensor->ndim - 1; dim >= 0; dim--) {
        int64_t length = tensor->shape[dim], stride = tensor->strides[dim];
        if (length <= 0)
            layout->repeats = 0;
        else if (stride == 0)
            layout->repeats *= (uint64_t)length;
        else if (length > 1 && layout->axis_count < GS_MAX_AXES)
            insert_axis(layout, (gs_axis){.length = (size_t)length, .stride = (size_t)stride});
    }
    merge_axes(layout);
}
