#include "tracer/runtime/session.h"

#include "tracer/cuda/cuda.h"
#include "tracer/runtime/channel.h"
#include "tracer/runtime/identity.h"
#include "tracer/runtime/layer_rows.h"
#include "tracer/runtime/plan.h"
#include "tracer/runtime/probe.h"
#include "tracer/runtime/record.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

bool gs_tracing;
gs_backend_choice gs_chosen_backend;

static bool variable_is(const char *name, const char *value)
{
    const char *found = getenv(name);
    return found && strcmp(found, value) == 0;
}

static void start_kernel_log(void)
{
    static const gs_kernel_log log = {gs_cupti_launches, gs_cupti_names};
    const char *problem = gs_cupti_start();
    if (problem)
        gs_note("%s", problem);
    else
        gs_probe_use_kernel_log(&log);
}

static void read_settings(void)
{
    gs_chosen_backend = variable_is(GS_ENV_BACKEND, "cpu")     ? GS_BACKEND_CPU
                        : variable_is(GS_ENV_BACKEND, "torch") ? GS_BACKEND_TORCH
                        : variable_is(GS_ENV_BACKEND, "cuda")  ? GS_BACKEND_CUDA
                                                               : GS_BACKEND_AUTO;
    const char *interval = getenv(GS_ENV_LAYER_EVERY);
    long long steps = interval ? strtoll(interval, NULL, 10) : 0;
    gs_layer_rows_set_interval(steps > 0 ? steps : 0);
    if (variable_is(GS_ENV_CUPTI, "1"))
        start_kernel_log();
    if (variable_is(GS_ENV_LEVEL, "steps")) {
        gs_plan.probe_layers = false;
        gs_note("Forward passes were not probed (--level steps), so a forward origin has no layer, and headroom and "
                "underflow were not judged.");
    }
}

/* The child is a new process of the trace, which gets rows only if it trains. */
static void after_fork_in_child(void)
{
    gs_channel_forked();
    gs_probe_forked();
    gs_record_forked();
    gs_layer_rows_forked();
    gs_loop_forked();
}

bool gs_session_start(const gs_front_end *front_end, const char *script, const char *front_end_name)
{
    static bool started;
    const char *socket_path = getenv(GS_ENV_SOCKET);
    if (started || !socket_path || !*socket_path || !gs_channel_open(socket_path))
        return gs_tracing;
    started = true;
    if (pthread_atfork(NULL, NULL, after_fork_in_child) != 0)
        return false;
    gs_identity_set_program(script, front_end_name);
    gs_loop_start(front_end);
    read_settings();
    return gs_tracing = true;
}

void gs_session_flush(void)
{
    if (gs_out_of_memory || !gs_channel_flush())
        gs_tracing = false;
}

void gs_session_end(void)
{
    if (!gs_tracing)
        return;
    gs_loop_flush(true);
    if (gs_tracing)
        gs_channel_close();
    gs_tracing = false;
}
