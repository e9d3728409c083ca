/* The live side of the loop's calls: decides when gradients and state must be probed, and asks the front end. */
#ifndef GS_LIVE_CALLS_H
#define GS_LIVE_CALLS_H

#include "tracer/runtime/replay/replay.h"

/* Also in a forked child, whose optimizers stay open but have not been probed yet. */
void gs_loop_start(const gs_front_end *front_end, gs_replay *replay);

/* For a further run of the process, whose optimizers and scalers count from 0 again. */
void gs_loop_renumber(void);

#endif
