#include "analyzer/util/series.h"

#include <math.h>
#include <stdlib.h>

void series_add(series *to, int64_t step, double value)
{
    if (isnan(value) || (to->offered++ & to->stride) != 0)
        return;
    if (to->count == SERIES_POINTS) {
        to->count /= 2;
        for (int i = 0; i < to->count; i++)
            to->points[i] = to->points[2 * i];
        to->stride = 2 * to->stride + 1;
    }
    to->points[to->count++] = (point){(double)step, value};
}

static int by_value(const void *a, const void *b)
{
    double first = *(const double *)a, second = *(const double *)b;
    return (first > second) - (first < second);
}

double median_of(double *values, size_t count)
{
    if (count == 0)
        return NAN;
    qsort(values, count, sizeof *values, by_value);
    return values[count / 2];
}

double series_median(const series *of)
{
    double values[SERIES_POINTS];
    for (int i = 0; i < of->count; i++)
        values[i] = of->points[i].value;
    return median_of(values, (size_t)of->count);
}
