/* What the rules about the birth of inf and NaN share. */
#ifndef ANALYZER_ORIGIN_COMMON_H
#define ANALYZER_ORIGIN_COMMON_H

#include "analyzer/rules/causes.h"

/* What became of the batches. Starts as {0}. */
typedef struct {
    int64_t skipped, applied, dropped, evaluations;
    int64_t counted_at[2];  /* the finding's count when a training batch was last added, and when an evaluation was */
    bool last_was_unharmed; /* it was applied, with finite gradients */
} outcomes;

/* The origin of an ORIGIN call if it is of that phase, else NULL. */
const origin *origin_of_phase(context *now, const gs_call *call, phase wanted);

/* Raises the finding and counts the outcome. The rule's evidence begins with its `outcomes`. */
finding *raise_birth(context *now, const gs_call *call, const origin *born);

void say_outcomes(description *out, const finding *found);

/* The CUDA kernels that --cupti saw just before the first bad value, if any. */
void say_kernels(description *out, const origin *born);

/* If the op was guarded by a number that 16 bits rounded away: says so, gives the fix, and returns true. */
bool explain_lost_guard(description *out, const finding *found);

typedef struct {
    const char *op; /* a part of the op's name */
    const char *fix;
} op_advice;

/* The table ends with a NULL op. NULL if none applies. */
const char *advice_for(const op_advice *table, const char *op);

#endif
