/* All that the rest of the tracer sees of CUDA. It links everywhere: without the driver, the functions fail and
 * gs_cuda_problem says why.
 *
 * Only gs_cuda_survey initialises the driver or creates a context. The first use of a context loads our kernels into
 * it and waits, once, for their self-test. Every call leaves the thread's context as it found it. */
#ifndef GS_CUDA_H
#define GS_CUDA_H

#include "tracer/runtime/backend.h"

/* NULL if there is no driver.
 *
 * It reads fp16, bf16 and fp32 tensors that are dense in some order of their dimensions. It refuses any other, a
 * stream that is capturing a graph, and a device on which it has failed. A stream for which there was no memory is
 * refused until the next batch. `launch` must come from the thread that submitted. A batch that spans streams is not
 * delivered in the order of its tickets. */
const gs_backend *gs_cuda_backend(void);

/* Whether the tensor is of a type and a layout that the backend reads. */
bool gs_cuda_reads(const gs_tensor *tensor);

/* NULL, or one sentence on why CUDA is unavailable or on its latest failure. The text lasts as long as the process. */
const char *gs_cuda_problem(void);

/* Whether that problem has ended all work on the device, the trainer's too. */
bool gs_cuda_is_breakdown(const char *problem);

/* While the backend or a self-test waits for a device, it polls, and calls `pause` between polls: by default a short
 * sleep. `pause` finds the thread's CUDA state as the trainer left it. It should sleep briefly, and may let other
 * threads and signal handlers run, but the backend must not be called until it returns. False gives up the wait:
 * `collect` then returns true with that batch's results lost, and a self-test is begun again at the next use. */
void gs_cuda_set_pause(bool (*pause)(void));

/* For the C scaler. Any thread may call these. They work on `stream`, in its context, or for a default stream in the
 * thread's or else the memory's. False is a failure, after which some of the arrays may have been changed. */

typedef struct {
    void *data;     /* in device memory */
    gs_dtype dtype; /* any but fp64 */
    size_t count;
} gs_cuda_array;

/* As gs_multiply_and_check over all the arrays. Waits for the answer. */
bool gs_cuda_unscale(const gs_cuda_array *arrays, size_t length, float inverse_scale, void *stream, bool *found_inf);

/* Gives each array's statistics, such as the norms that clipping needs. Waits for them. */
bool gs_cuda_measure(const gs_cuda_array *arrays, size_t length, void *stream, gs_stats *stats);

/* These two do not wait. */
bool gs_cuda_multiply(const gs_cuda_array *arrays, size_t length, float factor, void *stream);
bool gs_cuda_zero(void *data, size_t bytes, void *stream);

/* For `gstrace doctor`. */

enum { GS_CUDA_MAX_DEVICES = 64 };

typedef struct {
    char name[128];
    int major, minor;    /* compute capability */
    const char *problem; /* NULL if our kernels passed their self-test on it */
    bool from_ptx;       /* the driver compiled them */
} gs_cuda_device;

typedef struct {
    int toolkit_version; /* of the nvcc that made machine code, as 1000 * major + 10 * minor; 0 if none did */
    int driver_version;  /* the newest CUDA that the driver runs, likewise; 0 if there is none */
    const char *problem; /* NULL if the devices could be listed */
    int device_count;
    gs_cuda_device devices[GS_CUDA_MAX_DEVICES];
} gs_cuda_machine;

/* Creates a context on each device in turn, so it is not for a trainer's process. */
void gs_cuda_survey(gs_cuda_machine *machine);

/* CUPTI: a log of the names of the latest kernels that this process launched, ours left out. */

/* NULL on success, else a sentence for a note. Later calls give the same answer. Under PyTorch, call it after torch is
 * imported: it then uses torch's copy of the library, whereas another copy loaded first can break that import. */
const char *gs_cupti_start(void);

/* The path of the library that gs_cupti_start found, or NULL. */
const char *gs_cupti_library(void);

/* Launches so far; 0 when off. One load from memory. */
uint64_t gs_cupti_launches(void);

/* Writes the mangled names of launches `from` up to but not including `to`, each with a newline, then a NUL, and
 * returns the length. Names that have left the log, and those from the first that does not fit, are left out. */
size_t gs_cupti_names(uint64_t from, uint64_t to, char *buffer, size_t size);

#endif
