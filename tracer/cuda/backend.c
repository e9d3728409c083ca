/* The `cuda` backend. Probes gather in a table, which is launched on the trainer's own stream: so they are ordered
 * with the work that makes, changes and frees the tensors. A batch is a workspace for each stream that it used. */
#include "kernels/layout.h"
#include "tracer/cuda/launch.h"
#include "tracer/cuda/start.h"
#include "tracer/cuda/wait.h"

#include <pthread.h>

/* Probes not yet launched, and where they were asked for. */
static struct {
    gs_table table;
    gs_workspace *workspace;
    void *stream;
    int device;
    pthread_t thread;
    bool was_visited;
} queue;

/* The latest stream for which there was no memory in the open batch. To ask again for each tensor would be slow. */
static struct {
    bool is_set;
    void *stream;
    int device;
} postponed;

static gs_workspace *in_flight; /* oldest first */
static uint64_t batches_sealed, batches_collected;

enum { GATES = INT32_MAX }; /* one for each batch */

static bool has_room(const gs_workspace *workspace)
{
    return workspace->result_count + GS_TABLE_ENTRIES <= GS_WORKSPACE_RESULTS;
}

/* A queue that was begun without a visit may be on a stream that has since begun to capture, or been made anew. */
static bool is_as_it_was(const gs_visit *visit)
{
    unsigned long long id = queue.workspace->scratch->stream_id;
    return gs_stream_state(visit->stream) == GS_VISITING &&
           (!visit->stream ||
            (GS_CUDA(cuStreamGetId, visit->stream, &id) && id == queue.workspace->scratch->stream_id));
}

static void launch(void)
{
    if (queue.table.length == 0)
        return;
    gs_context *context = queue.workspace->context;
    gs_visit visit;
    bool is_sound = gs_visit_to_launch(&visit, context, queue.stream);
    if (is_sound && (queue.was_visited || is_as_it_was(&visit)))
        is_sound = gs_launch_stats(&visit, &queue.table, queue.workspace);
    else
        queue.workspace = NULL;
    gs_leave(&visit);
    context->probes_off |= !is_sound;
    queue.table.length = 0;
    queue.was_visited = false;
}

/* The open batch's workspace for the visit's stream, with room for a full table. Streams are told apart by id, since
 * a handle can mean another stream in each thread, or be used again. */
static gs_workspace *workspace_for(const gs_visit *visit)
{
    unsigned long long stream_id;
    if (!GS_CUDA(cuStreamGetId, visit->stream, &stream_id))
        return NULL;
    gs_workspace **link = &in_flight;
    for (; *link; link = &(*link)->next) {
        gs_workspace *open = *link;
        if (open->batch == batches_sealed && open->context == visit->context && open->scratch->stream_id == stream_id &&
            has_room(open))
            return open;
    }
    gs_workspace *workspace = *link = gs_workspace_take(visit);
    if (workspace)
        workspace->batch = batches_sealed;
    return workspace;
}

/* A front end that names the device knows where its tensor is. A C trainer's word is checked. */
static bool is_readable(const gs_context *context, const gs_request *request, gs_cuda_array array)
{
    return !context->probes_off && (request->device >= 0 || gs_context_holds(context, array));
}

/* Follows a failure, and returns false. */
static bool postpone(const gs_request *request)
{
    postponed.is_set = gs_cuda_failure_may_pass();
    postponed.stream = request->stream;
    postponed.device = request->device;
    return false;
}

/* A front end that names the device also stands aside from graph captures, so its stream needs no visit each time. */
static bool goes_on_as_before(const gs_request *request)
{
    return queue.workspace && request->device >= 0 && queue.device == request->device &&
           queue.stream == request->stream && pthread_equal(queue.thread, pthread_self()) &&
           has_room(queue.workspace) && !queue.workspace->context->probes_off;
}

/* Launches what is queued, and points the queue at the request's stream. */
static bool restart_queue(const gs_request *request, gs_cuda_array array)
{
    if (postponed.is_set && postponed.stream == request->stream && postponed.device == request->device)
        return false;
    launch();
    if (goes_on_as_before(request))
        return true;
    gs_visit visit;
    gs_arrival arrival = gs_visit_for_kernels(&visit, request->stream, request->device, request->tensor.data);
    if (arrival != GS_VISITING)
        return arrival == GS_UNREACHABLE && postpone(request);
    bool readable = is_readable(visit.context, request, array);
    queue.workspace = readable ? workspace_for(&visit) : NULL;
    queue.stream = request->stream;
    queue.device = request->device;
    queue.thread = pthread_self();
    queue.was_visited = true;
    gs_leave(&visit);
    return readable && (queue.workspace || postpone(request));
}

static bool as_array(const gs_tensor *tensor, gs_cuda_array *array)
{
    gs_layout layout;
    gs_layout_of(tensor, &layout);
    *array = (gs_cuda_array){(void *)tensor->data, tensor->dtype, layout.repeats ? layout.axes[0].length : 0};
    return gs_kernels_accept(*array) && (layout.repeats == 0 || (layout.repeats == 1 && gs_layout_is_run(&layout)));
}

bool gs_cuda_reads(const gs_tensor *tensor)
{
    gs_cuda_array array;
    return as_array(tensor, &array);
}

static bool submit(const gs_request *request, gs_ticket ticket)
{
    gs_cuda_array array;
    if (!as_array(&request->tensor, &array))
        return false;
    bool is_gated = request->gating == GS_BEHIND_GATE;
    bool joins = queue.table.length && queue.table.is_gated == is_gated && queue.stream == request->stream &&
                 queue.device == request->device;
    if (joins && !is_readable(queue.workspace->context, request, array))
        return false;
    if (!joins || !gs_table_add(&queue.table, array)) {
        if (!restart_queue(request, array))
            return false;
        gs_table_add(&queue.table, array);
    }
    queue.table.gate = batches_sealed % GATES + 1;
    queue.table.is_gated = is_gated;
    queue.table.entries[queue.table.length - 1].opens_gate = request->gating == GS_OPENS_GATE;
    queue.workspace->tickets[queue.workspace->result_count + queue.table.length - 1] = ticket;
    return true;
}

static void seal(void)
{
    launch();
    batches_sealed++;
    queue.workspace = NULL;
    postponed.is_set = false;
}

typedef enum { PENDING, SETTLED, GIVEN_UP } progress;

/* SETTLED means that nothing more will come of it: its results are there, or its context has failed. */
static progress progress_of(const gs_workspace *workspace, bool wait)
{
    gs_context *context = workspace->context;
    gs_visit visit;
    if (context->probes_off || !gs_visit_context(&visit, context, NULL)) {
        context->probes_off = true;
        return SETTLED;
    }
    progress made = SETTLED;
    if (!wait) {
        CUresult result = gs_driver.cuEventQuery(workspace->done);
        if (result == CUDA_ERROR_NOT_READY)
            made = PENDING;
        else
            context->probes_off = !gs_cuda_check(result, "cuEventQuery");
    } else if (!gs_wait(&visit, workspace->done)) {
        if (gs_cuda_failure_may_pass())
            made = GIVEN_UP;
        else
            context->probes_off = true;
    }
    gs_leave(&visit);
    return made;
}

static void deliver_and_release(gs_workspace *workspace, gs_deliver_fn *deliver)
{
    for (size_t i = 0; i < workspace->result_count; i++) {
        if (workspace->pinned->results[i].peak >= 0)
            deliver(workspace->tickets[i], &workspace->pinned->results[i]);
    }
    gs_workspace_give_back(workspace);
}

static bool in_oldest_batch(const gs_workspace *workspace)
{
    return workspace && workspace->batch == batches_collected;
}

static bool collect(gs_deliver_fn *deliver, bool wait)
{
    if (batches_collected == batches_sealed)
        return wait;
    progress made = SETTLED;
    for (const gs_workspace *each = in_flight; made == SETTLED && in_oldest_batch(each); each = each->next)
        made = progress_of(each, wait);
    if (made == PENDING)
        return false;
    while (in_oldest_batch(in_flight)) {
        gs_workspace *oldest = in_flight;
        in_flight = oldest->next;
        if (oldest->context->probes_off)
            gs_workspace_abandon(oldest);
        else if (made == GIVEN_UP)
            gs_workspace_give_up(oldest);
        else
            deliver_and_release(oldest, deliver);
    }
    batches_collected++;
    return true;
}

const gs_backend *gs_cuda_backend(void)
{
    static const gs_backend backend = {
        .name = "cuda", .submit = submit, .launch = launch, .seal = seal, .collect = collect};
    return gs_driver_load() ? &backend : NULL;
}
