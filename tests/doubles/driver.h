/* What the files of the driver double share. One lock covers every call. */
#ifndef DRIVER_DOUBLE_H
#define DRIVER_DOUBLE_H

#include "tests/doubles/cuda_double.h"

#include <cuda.h>

struct CUctx_st {
    CUdevice device;
    int references;
    unsigned long long id; /* 0 while it is not active */
};

/* Holds the lock to the end of the block. `failing` says whether this is the call to fail. */
#define DRIVER_CALL __attribute__((cleanup(end_call))) const bool failing = begin_call()
#define INJECTED_ERROR CUDA_ERROR_UNKNOWN

bool begin_call(void);
void end_call(const bool *failing);

/* Aborts unless `holds`. */
void require(bool holds, const char *misuse);

/* Zeroed memory that is never freed, so that the use of a dead handle can be told. */
void *new_handle(size_t bytes);
unsigned long long new_id(void);

/* The thread's, which it must have. */
CUcontext current_context(void);

/* For a call that would invalidate a graph capture, unless the thread's mode is relaxed. */
void require_capture_safety(void);

/* Counts a synchronisation, and runs all the context's work. */
void finish_context(CUcontext context);

/* Takes `data`, and frees it after `run` has had it. */
void enqueue(CUstream stream, void (*run)(void *data), void *data);

void free_memory_of(CUcontext context);

#endif
