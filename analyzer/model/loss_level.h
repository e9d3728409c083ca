/* The level of one optimizer's loss, and a stretch in which it stands far above where it was. In fixed memory. */
#ifndef ANALYZER_LOSS_LEVEL_H
#define ANALYZER_LOSS_LEVEL_H

#include "analyzer/util/series.h"

enum { LOSSES_IN_BLOCK = 4, REMEMBERED_BLOCKS = 6, REMEMBERED_LOSSES = LOSSES_IN_BLOCK * REMEMBERED_BLOCKS };

typedef struct {
    int64_t step;
    double loss, rate;
} loss_point;

/* Starts as {0}. A level is the median of a few losses. */
typedef struct {
    loss_point recent[REMEMBERED_LOSSES]; /* rings */
    double levels[REMEMBERED_BLOCKS];
    int64_t count;
    double opening;

    struct {
        bool is_on;
        loss_point before, onset;
        double base, top, level; /* before it, the highest in it, and the latest */
        series levels;
    } rise;
} loss_level;

/* For a positive loss. True if it completes a block, so that `rise` may have changed. */
bool loss_level_add(loss_level *model, loss_point next);

/* Whether such a loss would end the rise. */
bool loss_level_is_back(const loss_level *model, double loss);

/* Whether the rise is on, and shows no sign of being learnt away. */
bool loss_level_stays_up(const loss_level *model);

#endif
