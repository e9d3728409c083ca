/* Estimates each update's limit: the scale from which it overflows.
 *
 * The trace does not fix the limits. An overflow only bounds one, the largest gradient may be in a tensor that was not
 * seen, and a rerun's weights differ. So there are several draws, each a complete set of limits that agrees with all
 * that was recorded. They are the same on every run of the program. */
#ifndef ANALYZER_WHATIF_LIMITS_H
#define ANALYZER_WHATIF_LIMITS_H

#include "analyzer/whatif/history.h"

enum {
    DRAWS = 11,   /* odd, so that the median is one of them */
    WINDOW = 8192 /* updates that are judged together */
};

typedef struct {
    int applied;          /* the lane's updates that were applied before this one, in the window */
    double exact[DRAWS];  /* on the recorded weights; 0 if no scale cures it */
    double parted[DRAWS]; /* on weights that have taken another path */
} limits;

/* The usual limit as training goes on. It follows the weights, so a skipped update does not advance it. */
typedef struct {
    double limit[WINDOW + 1]; /* by the number of updates applied */
    int last;
    double carried; /* log2 of the last window's last */
    bool has_carried;
} trend;

typedef struct {
    observation observations[WINDOW];
    limits limits[WINDOW];
    trend trends[LANES];
    size_t count;
} window;

/* Fills in `limits` and `trends`. */
void limits_estimate(window *of);

#endif
