/* A workspace is what launches on one stream need: scratch memory on the device, pinned host memory that the kernels
 * write their results into, and an event that says when they have.
 *
 * Workspaces go round through a pool and are never freed, since freeing waits for the device. So a run allocates only
 * in its first steps. */
#ifndef GS_WORKSPACE_H
#define GS_WORKSPACE_H

#include "tracer/cuda/cuda.h"
#include "tracer/cuda/visit.h"

/* A step of most models fits in one workspace. */
enum { GS_WORKSPACE_RESULTS = 8192 };

typedef struct gs_workspace {
    struct gs_workspace *next; /* in the pool, or in its user's list */
    gs_context *context;
    CUdeviceptr scratch;
    CUevent done;
    struct gs_pinned {
        uint32_t found_inf;
        gs_stats results[GS_WORKSPACE_RESULTS];
    } * pinned;
    size_t result_count; /* launched so far */

    /* The backend's notes. */
    uint64_t batch;
    unsigned long long stream_id;
    gs_ticket tickets[GS_WORKSPACE_RESULTS];
} gs_workspace;

/* For use on the visit's stream. NULL on failure. Any thread. */
gs_workspace *gs_workspace_take(const gs_visit *visit);

/* Only after its event has been recorded and has passed. Any thread. */
void gs_workspace_give_back(gs_workspace *workspace);

/* After a failure. Its memory is not used again, since the device may still write to it. */
void gs_workspace_abandon(gs_workspace *workspace);

#endif
