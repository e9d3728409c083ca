#include "tracer/runtime/probe.h"

#include "tracer/runtime/channel.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_BACKENDS = 4,
    LARGEST_BATCH = 16384, /* probes; bounds memory when a loop runs for long without an update */
    KEPT_KERNEL_RANGES = 64
};

typedef struct {
    gs_ticket ticket; /* 0 until the result is there */
    uint64_t launches_before, launches;
    gs_stats stats;
} result;

typedef struct {
    gs_work *work;
    gs_ticket needs;
    size_t size; /* of the payload that follows, padded */
} queued_work;

typedef struct {
    gs_ticket last;
    unsigned backends; /* a bit for each that has yet to deliver */
} batch;

static const gs_backend *backends[MOST_BACKENDS];
static const gs_kernel_log *kernel_log;
static uint64_t launches_so_far;
static result kernel_ranges[KEPT_KERNEL_RANGES];

static result *results; /* a ring */
static size_t ring_size;

static struct {
    gs_ticket issued, ready, sealed;
    unsigned unlaunched, unsealed; /* bits of backends */
    batch batches[GS_MAX_BATCHES];
    int batch_count;
} probes;

static gs_bytes queue;

static result *slot_of(gs_ticket ticket)
{
    return &results[ticket & (ring_size - 1)];
}

static bool enlarge_ring(void)
{
    result *larger = NULL;
    size_t size = 0;
    if (!gs_grow(&larger, &size, ring_size ? 2 * ring_size : 2 * GS_RECENT_PROBES, sizeof *larger))
        return false;
    for (gs_ticket ticket = probes.issued; ticket > 0 && probes.issued - ticket < ring_size; ticket--)
        larger[ticket & (size - 1)] = *slot_of(ticket);
    free(results);
    results = larger;
    ring_size = size;
    return true;
}

static result *next_slot(void)
{
    if (probes.issued - probes.ready + GS_RECENT_PROBES >= ring_size && !enlarge_ring())
        return NULL;
    result *slot = slot_of(probes.issued + 1);
    slot->ticket = 0;
    if (kernel_log) {
        slot->launches_before = launches_so_far;
        slot->launches = launches_so_far = kernel_log->launches();
    }
    return slot;
}

static gs_ticket issue_with_result(result *slot)
{
    if (probes.ready == probes.issued)
        probes.ready++;
    return slot->ticket = ++probes.issued;
}

static unsigned bit_of(const gs_backend *backend)
{
    for (unsigned i = 0; i < MOST_BACKENDS; i++) {
        if (!backends[i])
            backends[i] = backend;
        if (backends[i] == backend)
            return 1u << i;
    }
    return 0;
}

gs_ticket gs_probe(const gs_backend *backend, const gs_request *request)
{
    static unsigned reported; /* the trace names the first backend that works, or cuda once it does */
    result *slot = next_slot();
    if (!slot)
        return 0;
    if (!backend) {
        gs_stats_of(&request->tensor, request->pass, &slot->stats);
        return issue_with_result(slot);
    }
    unsigned bit = bit_of(backend);
    if (!bit || !backend->submit(request, probes.issued + 1))
        return 0;
    if (!(reported & bit) && (!reported || strcmp(backend->name, "cuda") == 0))
        gs_channel_set_backend(backend->name);
    reported |= bit;
    probes.unlaunched |= bit;
    probes.unsealed |= bit;
    return ++probes.issued;
}

gs_ticket gs_probe_number(double value)
{
    gs_request request = {.tensor = {.data = &value, .dtype = GS_F64}};
    return gs_probe(NULL, &request);
}

static void launch(void)
{
    for (unsigned i = 0; probes.unlaunched; i++) {
        if (probes.unlaunched & (1u << i))
            backends[i]->launch();
        probes.unlaunched &= ~(1u << i);
    }
}

void gs_probe_launch(void)
{
    launch();
    if (gs_probe_lagging() && probes.issued - probes.sealed > LARGEST_BATCH)
        gs_probe_advance();
}

static void deliver(gs_ticket ticket, const gs_stats *stats)
{
    if (ticket > probes.ready && ticket <= probes.issued) {
        slot_of(ticket)->stats = *stats;
        slot_of(ticket)->ticket = ticket;
    }
}

static void replay(void)
{
    size_t done = 0;
    while (done < queue.count) {
        const queued_work *next = (const queued_work *)(queue.items + done);
        if (next->needs > probes.ready)
            break;
        next->work(next + 1);
        done += sizeof *next + next->size;
    }
    gs_bytes_drop_front(&queue, done);
}

static bool collect_oldest(bool wait)
{
    batch *oldest = &probes.batches[0];
    for (unsigned i = 0; i < MOST_BACKENDS; i++) {
        if ((oldest->backends & (1u << i)) && backends[i]->collect(deliver, wait))
            oldest->backends &= ~(1u << i);
    }
    if (oldest->backends)
        return false;
    probes.ready = oldest->last;
    memmove(oldest, oldest + 1, (size_t)--probes.batch_count * sizeof *oldest);
    replay();
    return true;
}

static void seal_and_collect(bool wait)
{
    if (!gs_probe_lagging())
        return;
    launch();
    if (probes.batch_count == GS_MAX_BATCHES)
        collect_oldest(true);
    for (unsigned i = 0; i < MOST_BACKENDS; i++) {
        if (probes.unsealed & (1u << i))
            backends[i]->seal();
    }
    probes.batches[probes.batch_count++] = (batch){probes.issued, probes.unsealed};
    probes.sealed = probes.issued;
    probes.unsealed = 0;
    while (probes.batch_count > 0 && collect_oldest(wait))
        ;
}

void gs_probe_advance(void)
{
    seal_and_collect(false);
}

void gs_probe_wait(void)
{
    seal_and_collect(true);
}

bool gs_probe_lagging(void)
{
    return probes.ready < probes.issued;
}

void gs_later(gs_work *work, const void *payload, size_t size)
{
    if (!gs_probe_lagging()) {
        work(payload);
        return;
    }
    queued_work header = {work, probes.issued, (size + 7) & ~(size_t)7};
    if (!GS_RESERVE(queue, queue.count + sizeof header + header.size))
        return;
    gs_bytes_add(&queue, &header, sizeof header);
    gs_bytes_add(&queue, payload, size);
    queue.count += header.size - size;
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

void gs_probe_use_kernel_log(const gs_kernel_log *log)
{
    kernel_log = log;
}

void gs_probe_keep_kernels(gs_ticket ticket)
{
    static size_t next;
    if (kernel_log && gs_result(ticket))
        kernel_ranges[next++ % KEPT_KERNEL_RANGES] = *slot_of(ticket);
}

const char *gs_probe_kernels_before(gs_ticket ticket)
{
    static char names[GS_WIRE_MAX_TEXT];
    for (size_t i = 0; kernel_log && ticket && i < KEPT_KERNEL_RANGES; i++) {
        const result *range = &kernel_ranges[i];
        if (range->ticket == ticket)
            return kernel_log->names(range->launches_before, range->launches, names, sizeof names) ? names : NULL;
    }
    return NULL;
}

void gs_probe_forked(void)
{
    probes.ready = probes.sealed = probes.issued;
    probes.unlaunched = probes.unsealed = 0;
    probes.batch_count = 0;
    queue.count = 0;
    kernel_log = NULL;
}
