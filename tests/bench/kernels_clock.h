/* Timing for the kernel benchmarks, which keep the best of several rounds. */
#ifndef KERNELS_CLOCK_H
#define KERNELS_CLOCK_H

#include <time.h>

#define LONGER_THAN_ANY 1e9

static inline double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static inline void keep_best(double *best, double seconds)
{
    *best = seconds < *best ? seconds : *best;
}

#endif
