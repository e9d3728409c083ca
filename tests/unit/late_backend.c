#include "tests/unit/late_backend.h"

enum { MOST_PENDING = 256 };

static struct {
    gs_ticket ticket;
    gs_stats stats;
} pending[MOST_PENDING];
static int count;

static bool submit(const gs_request *request, gs_ticket ticket)
{
    if (count == MOST_PENDING)
        return false;
    pending[count].ticket = ticket;
    gs_stats_of(&request->tensor, GS_PASS_FULL, &pending[count++].stats);
    return true;
}

static void nothing(void)
{
}

static bool collect(gs_deliver_fn *deliver, bool wait)
{
    for (; wait && count > 0; count--)
        deliver(pending[count - 1].ticket, &pending[count - 1].stats);
    return wait;
}

gs_replay *late_replay(void)
{
    enum { MOST_RUNS = 64 };
    static gs_replay runs[MOST_RUNS];
    static int used;
    gs_replay *run = &runs[used++ % MOST_RUNS];
    gs_replay_start(run, &(gs_orders){.probe_layers = true}, 0);
    gs_probes_start(run);
    return run;
}

gs_ticket late_number(double value)
{
    static const gs_backend late = {"late", submit, nothing, nothing, collect};
    return gs_probe(&late, &(gs_request){.tensor = {.data = &value, .dtype = GS_F64}});
}
