#include "tracer/pytorch/native/precision/precision.h"

#include "tracer/pytorch/native/ops.h"
#include "tracer/pytorch/native/precision/absorbed.h"
#include "tracer/pytorch/native/precision/positions.h"
#include "tracer/pytorch/native/precision/shadows.h"
#include "tracer/runtime/recorder.h"

#include <unistd.h>

static bool is_on, said_it_is_blind;
static pid_t announced_in; /* a forked child has a trace of its own */

static void follow(const op_call *op, PyObject *output)
{
    if (!ops_is_in_place(op) && ops_gives_a_view(op, output))
        return;
    absorbed_follow(op, output);
    positions_follow(op, output);
    shadows_follow(op, output);
}

static void record_mode(uint32_t flags)
{
    gs_call call = gs_call_of(GS_CALL_PRECISION, 0, flags);
    gs_loop_call(&call, GS_NONE, 0, 0);
}

void precision_follow_plan(void)
{
    if (gs_plan->check_precision && !is_on) {
        ops_follow(follow, is_on = true);
        shadows_begin();
        announced_in = 0;
    } else if (!gs_plan->check_precision && is_on) {
        precision_finish();
    }
    if (is_on && announced_in != getpid()) {
        announced_in = getpid();
        record_mode(0);
    }
    if (is_on && !ops_can_be_seen() && !said_it_is_blind) {
        said_it_is_blind = true;
        record_mode(GS_OPAQUE);
    }
}

void precision_see_step(void)
{
    if (!is_on)
        return;
    absorbed_see_step();
    positions_see_step();
    shadows_see_step();
}

void precision_finish(void)
{
    if (!is_on)
        return;
    ops_follow(follow, is_on = false);
    said_it_is_blind = false;
    absorbed_forget();
    positions_forget();
    shadows_finish();
}
