/* What the terms of a loss mean: which of its factors is a scale, what its weight is, and which losses are the same. */
#ifndef ANALYZER_LOSS_H
#define ANALYZER_LOSS_H

#include "analyzer/trace/trace.h"

enum { WATCHED_LOSS_SITES = 8 };

/* What the run has shown of the factor on the loss at one line. */
typedef struct {
    int site;
    bool is_scale;      /* the gradients were divided by it; or under a scaler, it has followed the scale */
    double equal_scale; /* the scaler's, when the factor was last equal to it */
} loss_site;

/* Starts as {0}. */
typedef struct {
    loss_site sites[WATCHED_LOSS_SITES];
    size_t count;
} loss_model;

/* Flags that only an interpreted backward pass has. */
#define LOSS_DIVIDED_TWICE (1u << 30) /* by one number, which is not its count of terms */
#define LOSS_MAY_BE_MIXED (1u << 31)  /* a term that no scaler has met has a factor far below the scale */

/* A loss that is multiplied by a number within this factor of the scale has been scaled by hand, and averaged. */
#define MOST_AVERAGING 64

/* Gives each backward pass of the record the form in which a C trainer declares one: `scale` with any scale made by
 * hand, `weight`, GS_MEAN, GS_BY_HAND, GS_TWICE and GS_MIXED. Its `detail` becomes equal for losses that are built
 * alike, and it gains GS_ZERO_TARGETS, GS_HINGE and `count`. A pass without terms is left as it is. */
void loss_interpret(loss_model *model, record *next);

#endif
