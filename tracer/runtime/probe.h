/* Probes, and the work that waits for their results.
 *
 * Code that reads a result is handed to gs_later. It runs at once if every probe so far has its result, as with host
 * tensors, and otherwise in its turn when a device has delivered, usually a step later. So the tracer has a live
 * side, which decides what to probe, and a replay side, which sees the numbers in the order of the calls. */
#ifndef GS_PROBE_H
#define GS_PROBE_H

#include "tracer/runtime/backend.h"

/* A NULL backend is the host's. Gives 0 if the backend cannot read the tensor. */
gs_ticket gs_probe(const gs_backend *backend, const gs_request *request);

/* A ticket for a number that the host already has. */
gs_ticket gs_probe_number(double value);

/* To be called after probing, before the trainer gets control back. */
void gs_probe_launch(void);

/* Ends a batch and replays whatever has arrived. Never waits, unless the device is GS_MAX_BATCHES behind. */
void gs_probe_advance(void);

/* Waits for every result and replays everything. Not for a healthy step. */
void gs_probe_wait(void);

/* Whether some work is waiting for a device. */
bool gs_probe_lagging(void);

typedef void gs_work(const void *payload);

/* The payload is copied. The work may read the results of the last GS_RECENT_PROBES tickets before this call. */
void gs_later(gs_work *work, const void *payload, size_t size);
#define GS_LATER(work, payload) gs_later((work), &(payload), sizeof(payload))
enum { GS_RECENT_PROBES = 64 };

/* For the replay side. NULL, or NaN, for ticket 0 and for a result that was lost. */
const gs_stats *gs_result(gs_ticket ticket);
double gs_result_number(gs_ticket ticket);

/* A source of the names of CUDA kernels, which are counted as they are launched. */
typedef struct {
    uint64_t (*launches)(void);
    size_t (*names)(uint64_t from, uint64_t to, char *buffer, size_t size);
} gs_kernel_log;

void gs_probe_use_kernel_log(const gs_kernel_log *log);

/* Replay side: remembers the kernels launched between this bad probe and the one before. */
void gs_probe_keep_kernels(gs_ticket ticket);

/* Those kernels, one a line; or NULL. */
const char *gs_probe_kernels_before(gs_ticket ticket);

/* In a forked child, where the parent's devices cannot be used. */
void gs_probe_forked(void);

#endif
