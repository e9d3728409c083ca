/* Plays a window of updates under other scaler settings, once for each draw of the limits. */
#ifndef ANALYZER_WHATIF_REPLAY_H
#define ANALYZER_WHATIF_REPLAY_H

#include "analyzer/whatif/limits.h"

typedef struct {
    policy_state state;
    bool overflowed, nan_loss; /* since the last turn */
} played_scaler;

/* One imagined rerun. */
typedef struct {
    played_scaler scalers[MODELLED_SCALERS];
    int last_slot;
    int delay[LANES]; /* how many updates its weights lag behind the recorded ones */
    bool started, parted;
    int64_t skipped[LANES], underflowed[LANES];
    int64_t abort_step, ruin_step; /* or -1 */
    double last_scale[LANES];
} rerun;

typedef struct {
    policy changes;
    policy first; /* as they work out for the first scaler */
    policy rules[MODELLED_SCALERS];
    rerun reruns[DRAWS];
} scenario;

/* The recorded policy on the recorded skips. Where the recorded scale leaves it, something that the trace does not
 * show has moved the scale, such as the growth count in a checkpoint; it does the same to a rerun in the same state. */
typedef struct {
    rerun run;
    int64_t first_departure; /* a step, or -1 */
    struct {
        double expected_scale; /* NaN unless the scale departed from it here */
        policy_state found;
    } departures[WINDOW];
} control;

scenario scenario_of(const policy *changes);
void control_start(control *fresh);

/* Each plays the first `count` updates of the window; the control goes first. */
void control_play(control *check, const window *of, size_t count);
void scenario_play(scenario *imagined, const control *check, const window *of, size_t count);

#endif
