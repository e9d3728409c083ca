/* A loss that was running away just before an inf or NaN. The overflow is then only how the divergence ends. */
#ifndef ANALYZER_RUNAWAY_H
#define ANALYZER_RUNAWAY_H

#include "analyzer/model/loop.h"

#define HUGE_NUMBER 1e12 /* its cube is past the end of fp32 */

typedef struct {
    bool happened;
    double from, to; /* the oldest and the last finite value, of the passes that the loop remembers */
} runaway;

runaway runaway_in(const loop *model);

#endif
