/* What the rules about the scale share: who is to blame for a series of overflows, and how to say so. */
#ifndef ANALYZER_CAUSES_H
#define ANALYZER_CAUSES_H

#include "analyzer/engine/rule.h"

/* Mistakes in the loop that by themselves can drive gradients, weights or the scale out of range. */
#define DESTRUCTIVE_MISTAKES                                                                             \
    "step-with-scaled-grads", "closure-unsupported", "double-scale", "missing-zero-grad", "double-step", \
        "unscale-mid-accumulation", "rank-scale-divergence"

enum { CANDIDATE_ORIGINS = 6 };

/* Starts as {0}. */
typedef struct {
    const origin *origins[CANDIDATE_ORIGINS];
    int64_t votes[CANDIDATE_ORIGINS];
} ballot;

void ballot_add(ballot *to, const origin *born);

/* The most frequent origin, if it is known; one that no scale cures wins with a quarter of the votes. */
const origin *ballot_winner(const ballot *of);

/* The "Cause" row. */
void say_cause(description *out, const finding *found);

/* The fix of the finding that explains this one. False if none does. */
bool borrow_fix(description *out, const finding *found);

/* The fix for a scale that collapsed in a log, where the cause cannot be seen. */
void advise_from_log(description *out, const finding *found, int64_t last_good_step);

/* For a finding whose `runaway` has happened. */
void advise_on_runaway(description *out, const finding *found);

/* False if the loss had not risen before the finding, or before its cause. */
bool advise_resuming_before_runaway(description *out, const finding *found);

#endif
