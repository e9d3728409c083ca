/* Builds the rows of `records`: a sequence of calls, sent once as a pattern, with its numbers. Replay side. */
#ifndef GS_RECORD_H
#define GS_RECORD_H

#include "schemas/calls.h"

#include <stdbool.h>

/* The columns of that name in schemas/trace.sql. NaN, or a negative count, is unknown. */
typedef struct {
    int64_t step;
    int optimizer, scaler;
    double scale;
    bool skipped, sharded;
    int microbatches;
    double loss, norm_pre_unscale, norm_post_unscale, norm_applied;
    int64_t inf_count, nan_count;
    double grad_peak, learning_rate, clip_threshold;
    int origin;
    int64_t collective, elapsed_ms;
} gs_update;

void gs_record_call(const gs_call *call);

/* The `seq` that the record in progress will have, and the step that it belongs to. */
int64_t gs_record_seq(void);
int64_t gs_record_step(void);

/* Sends the record. With NULL it ends in no update, and is not sent if it holds no call of a training loop.
 * True if its sequence of calls had not been seen before. */
bool gs_record_end(const gs_update *update);

void gs_record_forked(void);

#endif
