/* Trainer libraries that make updates themselves, and what became of the gradients inside such an update. */
#ifndef ANALYZER_LIBRARY_H
#define ANALYZER_LIBRARY_H

#include "analyzer/trace/trace.h"

typedef enum {
    NO_LIBRARY,
    DEEPSPEED_LIBRARY,
    MEGATRON_LIBRARY,
    FASTAI_LIBRARY,
    /* These use torch's own scaler and optimizers. The first two own the loop, and the rest serve the script's. */
    HF_TRAINER_LIBRARY,
    LIGHTNING_LIBRARY,
    MANUAL_LIGHTNING_LIBRARY,
    FABRIC_LIBRARY,
    ACCELERATE_LIBRARY,
    LIBRARIES
} library;

/* One of the first three, if the optimizer is its own. */
library library_of_step(process *owner, const gs_call *step);

/* The one that the script's line has called. `at` may be NULL. */
library library_called_at(const site *at);

/* The one that the script calls for its backward passes, or for its whole loop. `backward` may be NULL. */
library library_of_loop(process *owner, const gs_call *backward, const gs_call *step);

/* Whether it unscales, clips and steps in one call. The trace then has the unscale and the clip that it was set to
 * make, and the norms that were measured before and after. */
bool library_manages(library which);

/* Whether it makes a new scaler for each fit, with no way to keep the old one. */
bool library_renews_its_scaler(library which);

typedef enum {
    AS_SET, /* or skipped, or not to be told from one rank's shard */
    CLIPPED_FIRST,
    NEVER_UNSCALED,
    NOT_MEASURED,
    UNEXPLAINED
} managed_outcome;

/* The norm that the optimizer should have got. `scale` counts only if the step has a scaler. */
double managed_norm_due(const record *update, const gs_call *step, double scale);

managed_outcome managed_outcome_of(const record *update, const gs_call *step, double scale);

#endif
