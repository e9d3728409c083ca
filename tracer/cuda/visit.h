/* A visit is a stretch of driver calls on the trainer's thread, which leaves that thread as it was.
 *
 * It makes the right context current, and relaxes the thread's capture mode: otherwise an allocation or an event
 * query of ours would invalidate a graph that the trainer is capturing on another stream. */
#ifndef GS_VISIT_H
#define GS_VISIT_H

#include "tracer/cuda/context.h"
#include "tracer/cuda/cuda.h"

typedef struct {
    gs_context *context;
    CUstream stream;
    bool entered, pushed, relaxed;
    CUstreamCaptureMode capture_mode;
} gs_visit;

typedef enum { GS_VISITING, GS_CAPTURING, GS_UNREACHABLE } gs_arrival;

/* Begins a visit for work on `stream`, only if it returns GS_VISITING. A default stream belongs to the context of
 * `device`; if that is -1, to the thread's, or failing that to the one that holds `data`. */
gs_arrival gs_visit_stream(gs_visit *visit, CUstream stream, int device, const void *data);

/* Begins a visit to a context that is known already, only if it returns true. */
bool gs_visit_context(gs_visit *visit, gs_context *context, CUstream stream);

/* The same, for launches and event records alone, which disturb no capture on another stream. */
bool gs_visit_to_launch(gs_visit *visit, gs_context *context, CUstream stream);

/* Within a visit: GS_VISITING unless the stream is capturing. */
gs_arrival gs_stream_state(CUstream stream);

/* Does nothing if the visit has ended. */
void gs_leave(gs_visit *visit);

/* Fails unless both ends of the array are in that context's device. A kernel that read elsewhere could end the
 * trainer's context. */
bool gs_context_holds(const gs_context *context, gs_cuda_array array);

#endif
