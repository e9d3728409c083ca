/* The one suite that every implementation of the kernels must pass: portable, SIMD and CUDA. */
#ifndef SUITE_H
#define SUITE_H

#include "kernels/stats.h"

#include <stdbool.h>

/* Both functions are given host memory. */
typedef struct {
    const char *name;
    /* A device takes no fp64, and must refuse what is misaligned or not dense. */
    bool on_device;
    /* The tensor spans `bytes`. False is a refusal. */
    bool (*stats)(const gs_tensor *tensor, size_t bytes, gs_pass pass, gs_stats *stats);
    bool (*multiply_and_check)(void *data, gs_dtype dtype, size_t count, float factor);
} kernel_subject;

/* Returns the number of tests that failed. */
int run_kernel_suite(const kernel_subject *subject);

#endif
