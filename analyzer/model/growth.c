#include "analyzer/model/growth.h"

#include <stdlib.h>
#include <string.h>

/* Eight doublings short of the end of the range. Most layers never get here, and cost no memory. */
static const double LARGE_PEAK = 256;

static const double CLEAR_RATE_RISE = 1.25; /* a plateau or a decay never gives this */

static void add_peak(peak_history *history, int64_t step, double peak)
{
    series_add(&history->whole, step, peak);
    if (history->recent_count == RECENT_PEAKS)
        memmove(history->recent, history->recent + 1, (size_t)--history->recent_count * sizeof(point));
    history->recent[history->recent_count++] = (point){(double)step, peak};
}

void growth_add(growth *model, const record *update)
{
    for (size_t i = 0; i < update->layer_row_count; i++) {
        const layer_row *row = &update->layer_rows[i];
        if (row->tensor->role != ROLE_OUTPUT || !row->tensor->is_fp16 || !(row->peak >= 0))
            continue;
        size_t index = (size_t)row->tensor->index;
        LIST_RESERVE(model->by_tensor, index + 1);
        peak_history **history = &model->by_tensor.items[index];
        if (!*history && row->peak >= LARGE_PEAK) {
            *history = allocate(1, sizeof **history);
            (*history)->tensor = row->tensor;
            (*history)->first_rate = update->learning_rate;
        }
        if (*history) {
            add_peak(*history, update->step, row->peak);
            (*history)->last_rate = update->learning_rate;
        }
    }
}

void growth_free(growth *model)
{
    for (size_t i = 0; i < model->by_tensor.capacity; i++)
        free(model->by_tensor.items[i]);
    free(model->by_tensor.items);
}

const peak_history *growth_of_tensor(const growth *model, const tensor *output)
{
    return (size_t)output->index < model->by_tensor.capacity ? model->by_tensor.items[output->index] : NULL;
}

const peak_history *growth_of_layer(const growth *model, const layer *owner)
{
    for (size_t i = 0; owner && i < model->by_tensor.capacity; i++) {
        if (model->by_tensor.items[i] && model->by_tensor.items[i]->tensor->layer == owner)
            return model->by_tensor.items[i];
    }
    return NULL;
}

bool growth_follows_rate(const peak_history *history)
{
    return history->last_rate > history->first_rate * CLEAR_RATE_RISE;
}

int growth_story(const peak_history *history, point *story, int most)
{
    const series *whole = &history->whole;
    point last = history->recent[history->recent_count - 1];
    int earlier = whole->count, count = 0;
    while (earlier > 0 && whole->points[earlier - 1].step >= last.step)
        earlier--;
    int wanted = earlier < most - 1 ? earlier : most - 1;
    for (; count < wanted; count++)
        story[count] = whole->points[count * earlier / wanted];
    story[count++] = last;
    return count;
}
