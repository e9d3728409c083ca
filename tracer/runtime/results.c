#include "tracer/runtime/results.h"

#include "schemas/common/array.h"
#include "schemas/wire.h"

#include <math.h>
#include <stdlib.h>

enum { KEPT_KERNEL_RANGES = 64 };

typedef struct {
    gs_ticket ticket; /* 0 until the result is there */
    uint64_t launches_before, launches;
    gs_stats stats;
} result;

static struct {
    result *ring;
    size_t size; /* a power of two */
    gs_ticket issued, settled;
    bool have_lagged;
} results;

static struct {
    const gs_kernel_log *log;
    uint64_t launches_before, launches;
    result ranges[KEPT_KERNEL_RANGES];
    size_t next_range;
} kernels;

static result *slot_of(gs_ticket ticket)
{
    return &results.ring[ticket & (results.size - 1)];
}

static bool enlarge_ring(void)
{
    result *larger = NULL;
    size_t size = 0;
    if (!gs_grow(&larger, &size, results.size ? 2 * results.size : 2 * GS_RECENT_PROBES, sizeof *larger))
        return false;
    for (gs_ticket ticket = results.issued; ticket > 0 && results.issued - ticket < results.size; ticket--)
        larger[ticket & (size - 1)] = *slot_of(ticket);
    free(results.ring);
    results.ring = larger;
    results.size = size;
    return true;
}

gs_stats *gs_results_prepare(void)
{
    if (results.issued - results.settled + GS_RECENT_PROBES >= results.size && !enlarge_ring())
        return NULL;
    result *slot = slot_of(results.issued + 1);
    slot->ticket = 0;
    if (kernels.log) { /* probes with no launch between them, as of an op's inputs and output, share the kernels */
        uint64_t launches = kernels.log->launches();
        slot->launches_before = kernels.launches_before =
            launches > kernels.launches ? kernels.launches : kernels.launches_before;
        slot->launches = kernels.launches = launches;
    }
    return &slot->stats;
}

gs_ticket gs_results_issue(bool is_there)
{
    results.settled += is_there && !gs_results_lag();
    results.have_lagged |= !is_there;
    results.issued++;
    slot_of(results.issued)->ticket = is_there ? results.issued : 0;
    return results.issued;
}

void gs_results_deliver(gs_ticket ticket, const gs_stats *stats)
{
    if (ticket > results.settled && ticket <= results.issued) {
        slot_of(ticket)->stats = *stats;
        slot_of(ticket)->ticket = ticket;
    }
}

gs_ticket gs_results_issued(void)
{
    return results.issued;
}

gs_ticket gs_results_settled(void)
{
    return results.settled;
}

void gs_results_settle(gs_ticket last)
{
    results.settled = last;
}

bool gs_results_lag(void)
{
    return results.settled < results.issued;
}

bool gs_results_have_lagged(void)
{
    return results.have_lagged;
}

const gs_stats *gs_result(gs_ticket ticket)
{
    return ticket && slot_of(ticket)->ticket == ticket ? &slot_of(ticket)->stats : NULL;
}

double gs_result_number(gs_ticket ticket)
{
    const gs_stats *stats = gs_result(ticket);
    return stats ? stats->first : NAN;
}

void gs_results_use_kernel_log(const gs_kernel_log *log)
{
    kernels.log = log;
}

void gs_results_keep_kernels(gs_ticket ticket)
{
    if (kernels.log && gs_result(ticket))
        kernels.ranges[kernels.next_range++ % KEPT_KERNEL_RANGES] = *slot_of(ticket);
}

const char *gs_results_kernels_before(gs_ticket ticket)
{
    static char names[GS_WIRE_MAX_TEXT];
    for (size_t i = 0; kernels.log && ticket && i < KEPT_KERNEL_RANGES; i++) {
        const result *range = &kernels.ranges[i];
        if (range->ticket == ticket)
            return kernels.log->names(range->launches_before, range->launches, names, sizeof names) ? names : NULL;
    }
    return NULL;
}
