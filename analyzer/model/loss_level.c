#include "analyzer/model/loss_level.h"

#include <math.h>

/* A language model that falls back to guessing by frequency has about three times its loss. */
static const double RISE = 2.5, RECOVERED = 2;

static const double WILD = 1000; /* the loss of one batch, over the level before it */

/* Shares of the opening level. A loss near 0 wanders by large factors, and does no harm far below where it began. A
 * value function's may creep up to many times its first value, so a slow rise must go further. */
static const double HARMFUL = 0.25, EXPLODED = 10, EXPLODED_SLOWLY = 100;

/* A new task also makes the loss jump. It then goes on falling, or has fallen most of the way. */
static const double STILL_FALLING = 0.9, FALLEN = 0.3;

/* To have exploded at once, a loss must pass this. It may begin at all but 0, as a student's beside its copy does. */
static const double LARGE_LOSS = 100;

enum { SMOOTHED_BLOCKS = 3 };

static double level_at(const loss_level *model, int64_t blocks_ago)
{
    return model->levels[(model->count / LOSSES_IN_BLOCK - 1 - blocks_ago) % REMEMBERED_BLOCKS];
}

static double middle_of_three(double a, double b, double c)
{
    return fmax(fmin(a, b), fmin(fmax(a, b), c));
}

static double level_of_last_block(const loss_level *model)
{
    const loss_point *block = &model->recent[(model->count - LOSSES_IN_BLOCK) % REMEMBERED_LOSSES];
    return middle_of_three(block[0].loss, block[1].loss, middle_of_three(block[1].loss, block[2].loss, block[3].loss));
}

/* The first update may already have wrecked the model. */
static double opening_level(const loss_level *model)
{
    double first = model->recent[0].loss, level = level_of_last_block(model);
    return level > LARGE_LOSS && level > EXPLODED_SLOWLY * first ? first : level;
}

/* A rise may take a few blocks, so the base lies some way back. */
static double base_level(const loss_level *model)
{
    int64_t blocks = model->count / LOSSES_IN_BLOCK;
    if (blocks < REMEMBERED_BLOCKS)
        return model->opening;
    return middle_of_three(level_at(model, 3), level_at(model, 4), level_at(model, 5));
}

static void begin_rise(loss_level *model, double base)
{
    int64_t oldest = model->count > REMEMBERED_LOSSES ? model->count - REMEMBERED_LOSSES : 0, first = model->count - 1;
    while (first > oldest && (model->recent[(first - 1) % REMEMBERED_LOSSES].loss >= RECOVERED * base ||
                              model->recent[first % REMEMBERED_LOSSES].loss < RECOVERED * base))
        first--;
    /* One wild batch does its harm through the optimizer's momentum, over the updates that follow. */
    for (int64_t earlier = first - 1; earlier > oldest; earlier--)
        first = model->recent[earlier % REMEMBERED_LOSSES].loss >= WILD * base ? earlier : first;
    model->rise.is_on = true;
    model->rise.before = model->recent[oldest % REMEMBERED_LOSSES];
    model->rise.onset = model->recent[first % REMEMBERED_LOSSES];
    model->rise.base = base;
    model->rise.top = 0;
    model->rise.levels = (series){0};
}

bool loss_level_is_back(const loss_level *model, double loss)
{
    return loss < RECOVERED * model->rise.base || loss < HARMFUL * model->opening;
}

bool loss_level_add(loss_level *model, loss_point next)
{
    model->recent[model->count++ % REMEMBERED_LOSSES] = next;
    if (model->count % LOSSES_IN_BLOCK != 0)
        return false;
    double level = level_of_last_block(model);
    model->levels[(model->count / LOSSES_IN_BLOCK - 1) % REMEMBERED_BLOCKS] = level;
    if (model->count == LOSSES_IN_BLOCK)
        model->opening = opening_level(model);

    if (!model->rise.is_on && level >= HARMFUL * model->opening && level >= RISE * base_level(model))
        begin_rise(model, base_level(model));
    else if (!model->rise.is_on && level >= EXPLODED_SLOWLY * model->opening)
        begin_rise(model, model->opening);
    if (!model->rise.is_on)
        return true;
    series_add(&model->rise.levels, next.step, level);
    if (model->rise.levels.offered >= SMOOTHED_BLOCKS)
        level = middle_of_three(level, level_at(model, 1), level_at(model, 2));
    model->rise.level = level;
    model->rise.top = fmax(model->rise.top, level);
    model->rise.is_on = !loss_level_is_back(model, level);
    return true;
}

static double median_of_third(const series *of, int which)
{
    double values[SERIES_POINTS];
    int first = of->count * which / 3, end = of->count * (which + 1) / 3;
    for (int i = first; i < end; i++)
        values[i - first] = of->points[i].value;
    return median_of(values, (size_t)(end - first));
}

bool loss_level_stays_up(const loss_level *model)
{
    double level = model->rise.level;
    if (!model->rise.is_on || model->rise.levels.count < SMOOTHED_BLOCKS || level < RISE * model->rise.base)
        return false;
    return level >= (model->rise.top >= EXPLODED_SLOWLY * model->opening ? 1 : EXPLODED) * model->opening ||
           (level >= FALLEN * model->rise.top &&
            median_of_third(&model->rise.levels, 2) >= STILL_FALLING * median_of_third(&model->rise.levels, 1));
}
