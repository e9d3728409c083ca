/* A series over steps, thinned to a fixed number of bins. A bin keeps its count and its extremes, so thinning loses
 * no skip and no peak. Bins are 2^shift steps wide, as narrow as the limit allows, whatever order the values come in.
 */
#ifndef ANALYZER_BINS_H
#define ANALYZER_BINS_H

#include "analyzer/util/base.h"

/* About one for each pixel of a panel's width. */
enum { MOST_BINS = 1024 };

typedef struct {
    int64_t first_step, last_step;
    int64_t count, missing; /* values, and steps that had NaN in place of one */
    double low, high, sum;  /* if `count` is not 0 */
} bin;

/* Starts as {0}. */
typedef struct {
    LIST(bin) list; /* in order of step */
    bin all;
    double least_positive; /* 0 if there is none */
    int shift;
} bins;

/* `into` may be {0}. */
void bin_join(bin *into, const bin *other);

void bins_add(bins *to, int64_t step, double value);
void bins_merge(bins *into, const bins *other);
void bins_free(bins *unused);

#endif
