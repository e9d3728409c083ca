#include "analyzer/trace/numbering.h"

enum {
    RECENT_STRETCHES = 64,    /* in which an optimizer's last is looked for */
    MOST_STRETCHES = 1 << 16, /* only a trainer that counts erratically gets here; its latest steps stay right */
    LONGEST_STRIDE = 1 << 12
};

static int64_t number_in(const numbered_stretch *stretch, int64_t step)
{
    return stretch->trainer_step + (step - stretch->step) * stretch->stride;
}

void numbering_add(numbering *to, int optimizer, int64_t step, int64_t trainer_step)
{
    numbered_stretch *last = NULL;
    for (size_t age = 1; !last && age <= to->count && age <= RECENT_STRETCHES; age++)
        last = to->items[to->count - age].optimizer == optimizer ? &to->items[to->count - age] : NULL;
    if (last && number_in(last, step) == trainer_step)
        return;
    int64_t stride = last ? trainer_step - last->trainer_step : -1;
    if (last && step == last->step + 1 && stride >= 0 && stride <= LONGEST_STRIDE) {
        last->stride = stride;
        return;
    }
    to->count -= to->count == MOST_STRETCHES;
    *LIST_PUSH(*to) = (numbered_stretch){optimizer, step, trainer_step, 1};
}

int64_t numbering_look_up(const numbering *in, int optimizer, int64_t step)
{
    const numbered_stretch *found = NULL;
    for (size_t i = 0; i < in->count; i++) {
        if (in->items[i].optimizer == optimizer && (!found || in->items[i].step <= step))
            found = &in->items[i];
    }
    found = found || in->count == 0 ? found : &in->items[0];
    return found ? number_in(found, step) : step + 1;
}
