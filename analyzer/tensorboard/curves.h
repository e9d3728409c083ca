/* The scalars of each update. The ranks share a curve, and each optimizer has its own. */
#ifndef ANALYZER_TENSORBOARD_CURVES_H
#define ANALYZER_TENSORBOARD_CURVES_H

#include "analyzer/tensorboard/events.h"
#include "analyzer/trace/trace.h"

/* A script that makes a new optimizer for every batch would otherwise bury TensorBoard in tags. */
enum { CHARTED_OPTIMIZERS = 64 };

typedef struct {
    int optimizer;
    int64_t last_step, skips;
} optimizer_curves;

/* Starts with `run_start` set. */
typedef struct {
    double run_start;
    event_time latest;
    optimizer_curves optimizers[CHARTED_OPTIMIZERS]; /* in the order of their first updates */
    int optimizer_count;
    bool has_left_out;
} curves;

void curves_add_round(curves *to, const round_of_records *fed, event_encoder *events);

#endif
