#include "analyzer/model/runaway.h"

#include <math.h>

/* One bad batch makes a high loss too. So it must stay high for a few passes, or else be vast. */
enum { HIGH_PASSES = 3 };
static const double HIGH = 100, VAST = 1e6, GROWN = 100;

runaway runaway_in(const loop *model)
{
    runaway found = {0};
    const gs_call *last = NULL;
    const pass *each;
    double level = INFINITY;
    int count = 0;
    for (uint64_t number = model->pass_count; (each = loop_pass(model, number)); number--) {
        if (!isfinite(each->call.backward.loss) || (last && !is_same_loss(last, &each->call)))
            continue;
        last = last ? last : &each->call;
        found.from = each->call.backward.loss;
        level = count++ < HIGH_PASSES ? fmin(level, fabs(found.from)) : level;
    }
    if (!last)
        return found;
    found.to = last->backward.loss;
    level = fabs(found.to) > VAST ? fabs(found.to) : level;
    found.happened = level > HUGE_NUMBER || (level > HIGH && level > GROWN * fabs(found.from));
    return found;
}
