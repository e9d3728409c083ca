#include "tracer/runtime/live/probes.h"

#include "tracer/runtime/results.h"
#include "tracer/runtime/send/bad_rows.h"
#include "tracer/runtime/send/channel.h"

#include <string.h>

enum {
    MOST_BACKENDS = 4,
    LARGEST_BATCH = 16384 /* probes; bounds memory when a loop runs for long without an update */
};

typedef struct {
    gs_entry entry;
    gs_ticket needs;
} queued_entry;

typedef struct {
    gs_ticket last;
    unsigned backends; /* a bit for each that has yet to deliver */
} batch;

static struct {
    gs_replay *replay;
    const gs_backend *backends[MOST_BACKENDS];
    unsigned unlaunched, unsealed; /* bits of backends */
    unsigned reported;             /* the trace names the first backend that works, or cuda once it does */
    gs_ticket sealed;
    batch batches[GS_MAX_BATCHES];
    int batch_count;
    GS_ARRAY(queued_entry) queue;
} probes;

void gs_probes_start(gs_replay *replay)
{
    gs_results_settle(probes.sealed = gs_results_issued());
    probes.replay = replay;
    probes.unlaunched = probes.unsealed = 0;
    probes.batch_count = 0;
    probes.queue.count = 0;
}

static unsigned bit_of(const gs_backend *backend)
{
    for (unsigned i = 0; i < MOST_BACKENDS; i++) {
        if (!probes.backends[i])
            probes.backends[i] = backend;
        if (probes.backends[i] == backend)
            return 1u << i;
    }
    return 0;
}

gs_ticket gs_probe(const gs_backend *backend, const gs_request *request)
{
    gs_stats *room = gs_results_prepare();
    if (!room)
        return 0;
    if (!backend) {
        gs_stats_of(&request->tensor, request->pass, room);
        return gs_results_issue(true);
    }
    unsigned bit = bit_of(backend);
    if (!bit || !backend->submit(request, gs_results_issued() + 1))
        return 0;
    if (!(probes.reported & bit) && (!probes.reported || strcmp(backend->name, "cuda") == 0))
        gs_channel_set_backend(backend->name);
    probes.reported |= bit;
    probes.unlaunched |= bit;
    probes.unsealed |= bit;
    return gs_results_issue(false);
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
            probes.backends[i]->launch();
        probes.unlaunched &= ~(1u << i);
    }
}

void gs_probe_launch(void)
{
    launch();
    if (gs_results_lag() && gs_results_issued() - probes.sealed > LARGEST_BATCH)
        gs_probe_advance();
}

static void replay(void)
{
    size_t done = 0, waiting = probes.queue.count;
    for (; done < waiting && probes.queue.items[done].needs <= gs_results_settled(); done++)
        gs_replay_apply(probes.replay, &probes.queue.items[done].entry);
    if (done > 0)
        memmove(probes.queue.items, probes.queue.items + done, (waiting - done) * sizeof *probes.queue.items);
    probes.queue.count -= done;
}

static bool collect_oldest(bool wait)
{
    batch *oldest = &probes.batches[0];
    for (unsigned i = 0; i < MOST_BACKENDS; i++) {
        if ((oldest->backends & (1u << i)) && probes.backends[i]->collect(gs_results_deliver, wait))
            oldest->backends &= ~(1u << i);
    }
    if (oldest->backends)
        return false;
    gs_results_settle(oldest->last);
    memmove(oldest, oldest + 1, (size_t)--probes.batch_count * sizeof *oldest);
    replay();
    return true;
}

static void seal_and_collect(bool wait)
{
    if (!gs_results_lag())
        return;
    launch();
    if (probes.batch_count == GS_MAX_BATCHES)
        collect_oldest(true);
    for (unsigned i = 0; i < MOST_BACKENDS; i++) {
        if (probes.unsealed & (1u << i))
            probes.backends[i]->seal();
    }
    probes.batches[probes.batch_count++] = (batch){gs_results_issued(), probes.unsealed};
    probes.sealed = gs_results_issued();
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

const gs_stats *gs_probe_result(gs_ticket ticket)
{
    return gs_result(ticket);
}

bool gs_probes_are_prompt(void)
{
    return !gs_results_have_lagged();
}

gs_ticket gs_probe_latest(void)
{
    return gs_results_issued();
}

gs_wanted_rows gs_probe_wants_rows(gs_ticket ticket)
{
    if (!gs_bad_rows_have_room(ticket))
        return GS_NO_ROWS;
    return gs_bad_rows_count_nan(ticket) ? GS_ROWS_NOT_FINITE : GS_ROWS_WITH_INF;
}

void gs_probe_set_rows(gs_ticket ticket, const int64_t rows[GS_MOST_BAD_ROWS], int64_t count)
{
    gs_bad_rows_keep(ticket, rows, count);
}

void gs_later(const gs_entry *entry)
{
    if (!gs_results_lag()) {
        gs_replay_apply(probes.replay, entry);
        return;
    }
    queued_entry *last = GS_PUSH(probes.queue);
    if (last)
        *last = (queued_entry){*entry, gs_results_issued()};
}
