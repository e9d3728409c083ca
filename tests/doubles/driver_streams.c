/* The driver double: streams, events and graph capture. Streams never wait for one another. */
#include "tests/doubles/driver.h"

#include <stdlib.h>

typedef struct work {
    struct work *next;
    void (*run)(void *data);
    void *data;
} work;

struct CUstream_st {
    CUstream next;
    CUcontext context;
    unsigned long long id, context_id;
    bool blocking, capturing, destroyed;
    work *first, *last;
    long queued, finished;
};

struct CUevent_st {
    CUcontext context;
    unsigned long long context_id;
    CUstream stream;
    long position;
    int polls;
};

static CUstream streams;
static int captures, blocking_captures;
static _Thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

void require_capture_safety(void)
{
    require(!captures || capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED, "a call invalidated a graph capture");
}

static CUstream new_stream(bool blocking)
{
    CUstream stream = new_handle(sizeof *stream);
    CUcontext context = current_context();
    *stream = (struct CUstream_st){
        .next = streams, .context = context, .id = new_id(), .context_id = context->id, .blocking = blocking};
    return streams = stream;
}

static bool is_legacy(CUstream handle)
{
    return !handle || handle == CU_STREAM_LEGACY;
}

static CUstream resolve(CUstream handle)
{
    static CUstream legacy[CUDA_DOUBLE_DEVICES];
    static _Thread_local CUstream per_thread[CUDA_DOUBLE_DEVICES];
    if (!is_legacy(handle) && handle != CU_STREAM_PER_THREAD) {
        require(!handle->destroyed && handle->context_id == handle->context->id, "a destroyed stream was used");
        return handle;
    }
    CUcontext context = current_context();
    CUstream *stream = &(is_legacy(handle) ? legacy : per_thread)[context->device];
    if (!*stream || (*stream)->context_id != context->id)
        *stream = new_stream(true);
    return *stream;
}

static CUstream resolve_for_work(CUstream handle)
{
    CUstream stream = resolve(handle);
    require(stream->context == current_context(), "work went to a stream of another context");
    require(!stream->capturing && !(is_legacy(handle) && blocking_captures), "work went into a graph capture");
    return stream;
}

void enqueue(CUstream handle, void (*run)(void *data), void *data)
{
    CUstream stream = resolve_for_work(handle);
    work *item = malloc(sizeof *item);
    *item = (work){.run = run, .data = data};
    *(stream->first ? &stream->last->next : &stream->first) = item;
    stream->last = item;
    stream->queued++;
}

static void run_until(CUstream stream, long position)
{
    for (; stream->finished < position; stream->finished++) {
        work *item = stream->first;
        stream->first = item->next;
        item->run(item->data);
        free(item->data);
        free(item);
    }
}

void finish_context(CUcontext context)
{
    require_capture_safety();
    cuda_double.synchronisations++;
    for (CUstream stream = streams; stream; stream = stream->next) {
        if (stream->context == context)
            run_until(stream, stream->queued);
    }
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags)
{
    DRIVER_CALL;
    if (failing)
        return INJECTED_ERROR;
    *stream = new_stream(!(flags & CU_STREAM_NON_BLOCKING));
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream)
{
    DRIVER_CALL;
    resolve(stream)->destroyed = true;
    return failing ? INJECTED_ERROR : CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext *context)
{
    DRIVER_CALL;
    *context = failing ? NULL : resolve(stream)->context;
    return failing ? INJECTED_ERROR : CUDA_SUCCESS;
}

CUresult cuStreamGetId(CUstream stream, unsigned long long *id)
{
    DRIVER_CALL;
    *id = failing ? 0 : resolve(stream)->id;
    return failing ? INJECTED_ERROR : CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream handle)
{
    DRIVER_CALL;
    if (failing)
        return INJECTED_ERROR;
    require_capture_safety();
    cuda_double.synchronisations++;
    CUstream stream = resolve(handle);
    run_until(stream, stream->queued);
    return CUDA_SUCCESS;
}

static CUresult set_capturing(CUstream handle, bool capturing)
{
    DRIVER_CALL;
    if (failing)
        return INJECTED_ERROR;
    CUstream stream = resolve(handle);
    int change = capturing - stream->capturing;
    stream->capturing = capturing;
    captures += change;
    blocking_captures += stream->blocking ? change : 0;
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode)
{
    require(mode == CU_STREAM_CAPTURE_MODE_GLOBAL, "only the strictest capture mode is modelled");
    return set_capturing(stream, true);
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph)
{
    *graph = NULL;
    return set_capturing(stream, false);
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status)
{
    DRIVER_CALL;
    if (failing)
        return INJECTED_ERROR;
    *status = resolve(stream)->capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
    return is_legacy(stream) && blocking_captures ? CUDA_ERROR_STREAM_CAPTURE_IMPLICIT : CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    DRIVER_CALL;
    CUstreamCaptureMode previous = capture_mode;
    if (!failing || *mode == CU_STREAM_CAPTURE_MODE_GLOBAL) { /* going back to the default only undoes */
        capture_mode = *mode;
        *mode = previous;
    }
    return failing ? INJECTED_ERROR : CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned flags)
{
    DRIVER_CALL;
    (void)flags;
    if (failing)
        return INJECTED_ERROR;
    *event = new_handle(sizeof **event);
    **event = (struct CUevent_st){.context = current_context(), .context_id = current_context()->id};
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
    DRIVER_CALL;
    if (failing)
        return INJECTED_ERROR;
    event->stream = resolve_for_work(stream);
    require(event->context_id == event->stream->context_id, "an event was recorded in another context");
    event->position = event->stream->queued;
    event->polls = 0;
    return CUDA_SUCCESS;
}

static CUresult reach(CUevent event, bool wait)
{
    DRIVER_CALL;
    if (failing)
        return INJECTED_ERROR;
    require_capture_safety();
    require(event->context_id == event->context->id, "an event of a destroyed context was used");
    require(event->stream, "an event that was never recorded was taken for a sign of work done");
    cuda_double.synchronisations += wait;
    if (wait || ++event->polls >= CUDA_DOUBLE_POLLS)
        run_until(event->stream, event->position);
    return event->stream->finished >= event->position ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuEventQuery(CUevent event)
{
    return reach(event, false);
}

CUresult cuEventSynchronize(CUevent event)
{
    return reach(event, true);
}
