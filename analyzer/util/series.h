/* An evenly thinned sample of a series of any length, in fixed memory. Starts as {0}. */
#ifndef ANALYZER_SERIES_H
#define ANALYZER_SERIES_H

#include "analyzer/util/base.h"

enum { SERIES_POINTS = 64 };

typedef struct {
    double step, value;
} point;

typedef struct {
    point points[SERIES_POINTS];
    int count;
    int64_t offered;
    int64_t stride; /* less 1, so that it is a mask */
} series;

/* NaN is left out. */
void series_add(series *to, int64_t step, double value);

/* NaN if it is empty. */
double series_median(const series *of);

/* Sorts the values. */
double median_of(double *values, size_t count);

#endif
