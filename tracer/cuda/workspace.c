/* Each context's pool of workspaces. */
#include "tracer/cuda/workspace.h"

#include "kernels/cuda/table.h"

#include <pthread.h>
#include <stdlib.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* With unified addressing, which every supported device has, pinned memory has the same address on the device. */
static bool allocate(gs_workspace *workspace, CUstream stream)
{
    return GS_CUDA(cuMemAlloc, &workspace->scratch, sizeof(gs_scratch)) &&
           GS_CUDA(cuMemHostAlloc, (void **)&workspace->pinned, sizeof *workspace->pinned, CU_MEMHOSTALLOC_DEVICEMAP) &&
           GS_CUDA(cuEventCreate, &workspace->done, CU_EVENT_DISABLE_TIMING) &&
           GS_CUDA(cuMemsetD8Async, workspace->scratch, 0, offsetof(gs_scratch, partials), stream);
}

static gs_workspace *create(const gs_visit *visit)
{
    gs_workspace *workspace = malloc(sizeof *workspace);
    if (workspace ? allocate(workspace, visit->stream) : gs_cuda_fail("There was no memory for a CUDA workspace."))
        return workspace;
    free(workspace);
    return NULL;
}

gs_workspace *gs_workspace_take(const gs_visit *visit)
{
    pthread_mutex_lock(&lock);
    gs_workspace *workspace = visit->context->idle;
    if (workspace)
        visit->context->idle = workspace->next;
    pthread_mutex_unlock(&lock);
    if (!workspace)
        workspace = create(visit);
    if (!workspace)
        return NULL;
    workspace->next = NULL;
    workspace->context = visit->context;
    workspace->result_count = 0;
    workspace->pinned->found_inf = 0;
    return workspace;
}

void gs_workspace_give_back(gs_workspace *workspace)
{
    pthread_mutex_lock(&lock);
    workspace->next = workspace->context->idle;
    workspace->context->idle = workspace;
    pthread_mutex_unlock(&lock);
}

void gs_workspace_abandon(gs_workspace *workspace)
{
    free(workspace);
}
