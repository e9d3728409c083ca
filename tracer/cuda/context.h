/* What we keep in each CUDA context that the trainer uses. It lasts as long as the process. Any thread. */
#ifndef GS_CONTEXT_H
#define GS_CONTEXT_H

#include "tracer/cuda/driver.h"

typedef struct gs_context {
    struct gs_context *next;
    CUcontext handle;
    unsigned long long id; /* a handle comes back after cudaDeviceReset, with none of our things in it; an id never */
    CUdevice device;
    CUdeviceptr marker; /* a byte of ours, which is freed with the context */
    unsigned long long marker_id;
    CUfunction stats_kernel, multiply_kernel;
    const char *problem;       /* why the kernels cannot be used here, or NULL */
    struct gs_workspace *idle; /* belongs to workspace.c */
    bool probes_off;           /* belongs to backend.c: a failed probe must not stop the trainer's own scaler */
} gs_context;

/* `handle` must be current. Loads and tests the kernels on first use; NULL if that failed, now or then. */
gs_context *gs_context_of(CUcontext handle);

/* False once the trainer has destroyed it, and with it our events and memory. */
bool gs_context_alive(const gs_context *context);

/* Compares both kernels with the host's on awkward data, on a stream of its own. */
bool gs_self_test(gs_context *context);

#endif
