/* Where two runs first differ, in each thing that an update records. */
#ifndef ANALYZER_DIFF_DIVERGENCE_H
#define ANALYZER_DIFF_DIVERGENCE_H

#include "analyzer/diff/side.h"

/* In the order in which one brings about the next. */
typedef enum {
    IN_CALLS,
    IN_RANKS,
    IN_OPTIMIZER,
    IN_MICROBATCHES,
    IN_SCALE,
    IN_LOSS,
    IN_NORM_PRE_UNSCALE,
    IN_NORM_POST_UNSCALE,
    IN_SKIPPED,
    IN_CLIP_THRESHOLD,
    IN_NORM_APPLIED,
    IN_LEARNING_RATE,
    IN_LENGTH, /* one run has ended; the values are 1 for the run that goes on */
    ASPECTS
} aspect;

typedef struct {
    const char *name;  /* in JSON: the column of the `steps` view, if there is one */
    const char *words; /* for a reader */
} aspect_name;

extern const aspect_name aspect_names[ASPECTS];

typedef struct {
    aspect aspect;
    int64_t step, trainer_step;
    int rank, optimizer;
    double values[2]; /* NaN for a value that was not finite */
} difference;

/* Starts as {0}. */
typedef struct {
    difference first[ASPECTS]; /* as they came up; each aspect is there once at most */
    size_t count;
    uint32_t listed;
    call_list calls[2]; /* at the difference in them */
    int64_t compared;   /* updates that both runs have */
} divergence;

/* Compares the updates that the sides have just read. One of them may have ended. */
void divergence_compare(divergence *so_far, const side sides[2]);

/* For an update of sides[behind] that has no row in the other, which has read a later one. */
void divergence_compare_unmatched(divergence *so_far, const side sides[2], int behind);

#endif
