#include "tracer/api/gate.h"

#include "gstrace.h"
#include "kernels/float_mode.h"
#include "tracer/api/optimizer.h"
#include "tracer/api/steps.h"
#include "tracer/runtime/channel.h"
#include "tracer/runtime/probe.h"
#include "tracer/runtime/session.h"
#include "tracer/runtime/wire.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

atomic_bool gs_gate_is_open;

static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local const char *last_error;

static _Thread_local struct {
    bool inside; /* so a signal handler that calls us, or exit, does not wait for its own thread */
    bool holds_for_fork;
    int error_number, cancel_state;
    uint32_t float_mode;
} visitor;

bool gs_gate_wait_for_turn(void)
{
    if (visitor.inside)
        return false;
    visitor.inside = true;
    visitor.error_number = errno;
    visitor.float_mode = gs_enter_default_float_mode();
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &visitor.cancel_state);
    pthread_mutex_lock(&turn);
    if (gs_tracing)
        return true;
    gs_gate_leave();
    return false;
}

void gs_gate_leave(void)
{
    gs_probe_launch();
    if (!gs_tracing)
        gs_gate_is_open = false;
    pthread_mutex_unlock(&turn);
    pthread_setcancelstate(visitor.cancel_state, NULL);
    gs_restore_float_mode(visitor.float_mode);
    errno = visitor.error_number;
    visitor.inside = false;
}

void gs_misuse(gs_place place, const char *what)
{
    if (place.file)
        gs_note("%s:%d: %s", place.file, place.line, what);
    else
        gs_note("%s", what);
}

bool gs_refuse(gs_place place, const char *why)
{
    last_error = why;
    if (gs_gate_enter()) {
        gs_misuse(place, why);
        gs_gate_leave();
    }
    return false;
}

static void before_fork(void)
{
    visitor.holds_for_fork = !visitor.inside && pthread_mutex_lock(&turn) == 0;
}

static void after_fork(void)
{
    if (visitor.holds_for_fork)
        pthread_mutex_unlock(&turn);
}

static void end_tracing(void)
{
    if (gs_gate_enter()) {
        gs_optimizers_let_go(); /* the trainer may have freed what it registered */
        gs_steps_finish_all();
        gs_session_end();
        gs_gate_leave();
    }
}

__attribute__((constructor)) static void start_tracing(void)
{
    int error_number = errno;
    if (gs_session_start(&gs_c_front_end, program_invocation_name, "c")) {
        gs_channel_sign(GS_SIGN_LIBRARY);
        gs_gate_is_open = pthread_atfork(before_fork, after_fork, after_fork) == 0 && atexit(end_tracing) == 0;
    }
    errno = error_number;
}

const char *gstrace_version(void)
{
    return GS_VERSION;
}

bool gstrace_is_tracing(void)
{
    return gs_gate_is_open;
}

const char *gstrace_error(void)
{
    return last_error;
}
