/* Shares tensors out among blocks, and launches the kernels. */
#include "tracer/cuda/launch.h"

#include <string.h>

bool gs_kernels_accept(gs_cuda_array array)
{
    return array.dtype != GS_F64 && (uintptr_t)array.data % gs_dtype_size(array.dtype) == 0;
}

static unsigned blocks_of(const gs_table *table)
{
    return table->length ? (unsigned)table->entries[table->length - 1].end_block : 0;
}

bool gs_table_add(gs_table *table, gs_cuda_array array)
{
    size_t bytes = array.count * gs_dtype_size(array.dtype);
    size_t blocks = bytes ? (bytes - 1) / GS_BLOCK_BYTES + 1 : 1;
    size_t end_block = blocks_of(table) + (blocks < GS_TENSOR_BLOCKS ? blocks : GS_TENSOR_BLOCKS);
    if (table->length == GS_TABLE_ENTRIES || end_block > GS_TABLE_BLOCKS)
        return false;
    table->entries[table->length++] = (gs_entry){array.data, array.count, false, array.dtype, end_block};
    return true;
}

/* The event is recorded at once, because later the stream may be capturing, or gone. */
static bool launch(const gs_visit *visit, CUfunction kernel, gs_table *table, void *second, void *third,
                   const gs_workspace *workspace)
{
    void *parameters[] = {table, second, third};
    return GS_CUDA(cuLaunchKernel, kernel, blocks_of(table), 1, 1, GS_BLOCK_THREADS, 1, 1, 0, visit->stream, parameters,
                   NULL) &&
           (!workspace || GS_CUDA(cuEventRecord, workspace->done, visit->stream));
}

bool gs_launch_stats(const gs_visit *visit, gs_table *table, gs_workspace *workspace)
{
    gs_stats *results = workspace->pinned->results + workspace->result_count;
    workspace->result_count += table->length;
    return launch(visit, visit->context->stats_kernel, table, &workspace->scratch->memory, &results, workspace);
}

/* Returns how many of the arrays it took. */
static size_t fill(gs_table *table, const gs_cuda_array *arrays, size_t length)
{
    table->length = table->gate = table->is_gated = 0;
    while (table->length < length && gs_table_add(table, arrays[table->length]))
        continue;
    return table->length;
}

static bool release(gs_workspace *workspace, bool launched, bool succeeded)
{
    if (succeeded)
        gs_workspace_give_back(workspace);
    else if (launched && gs_cuda_failure_may_pass())
        gs_workspace_give_up(workspace);
    else
        gs_workspace_abandon(workspace);
    return succeeded;
}

/* For no more arrays than a workspace has results. */
static bool measure_some(gs_visit *visit, const gs_cuda_array *arrays, size_t length, gs_waiter *wait, gs_stats *stats)
{
    gs_workspace *workspace = gs_workspace_take(visit);
    if (!workspace)
        return false;
    gs_table table;
    bool launched = true;
    for (size_t at = 0; launched && at < length;) {
        at += fill(&table, arrays + at, length - at);
        launched = gs_launch_stats(visit, &table, workspace);
    }
    bool ok = launched && wait(visit, workspace->done);
    if (ok)
        memcpy(stats, workspace->pinned->results, length * sizeof *stats);
    return release(workspace, launched, ok);
}

bool gs_measure_arrays(gs_visit *visit, const gs_cuda_array *arrays, size_t length, gs_waiter *wait, gs_stats *stats)
{
    for (size_t at = 0; at < length; at += GS_WORKSPACE_RESULTS) {
        size_t some = length - at < GS_WORKSPACE_RESULTS ? length - at : GS_WORKSPACE_RESULTS;
        if (!measure_some(visit, arrays + at, some, wait, stats + at))
            return false;
    }
    return true;
}

/* With a workspace, sets its `found_inf` and records its event. */
static bool multiply_all(const gs_visit *visit, const gs_cuda_array *arrays, size_t length, float factor,
                         const gs_workspace *workspace)
{
    uint32_t *found = workspace ? &workspace->pinned->found_inf : NULL;
    gs_table table;
    for (size_t at = 0; at < length;) {
        at += fill(&table, arrays + at, length - at);
        if (!launch(visit, visit->context->multiply_kernel, &table, &factor, &found, workspace))
            return false;
    }
    return true;
}

bool gs_multiply_arrays(gs_visit *visit, const gs_cuda_array *arrays, size_t length, float factor, gs_waiter *wait,
                        bool *found_inf)
{
    if (!found_inf)
        return multiply_all(visit, arrays, length, factor, NULL);
    gs_workspace *workspace = gs_workspace_take(visit);
    if (!workspace)
        return false;
    bool launched = multiply_all(visit, arrays, length, factor, workspace);
    bool ok = launched && wait(visit, workspace->done);
    if (ok)
        *found_inf = workspace->pinned->found_inf;
    return release(workspace, launched, ok);
}
