/* Turns the tracer on and off for this process. */
#include "tracer/cuda/cuda.h"
#include "tracer/runtime/live/calls.h"
#include "tracer/runtime/live/probes.h"
#include "tracer/runtime/results.h"
#include "tracer/runtime/send/channel.h"
#include "tracer/runtime/send/definitions.h"
#include "tracer/runtime/send/identity.h"

#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool gs_tracing;
gs_backend_choice gs_chosen_backend;
const gs_requests *gs_plan = &(const gs_requests){0};

static struct {
    bool started, has_ended;
    gs_orders orders;
    int64_t layer_interval, first_step;
    char capture_folder[PATH_MAX];
    const gs_front_end *front_end;
    gs_replay replay, of_parent; /* a forked child never frees the second, which would only copy its pages */
} session;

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
        gs_results_use_kernel_log(&log);
}

/* 0 if it begins with none. */
static int64_t positive_number_in(const char *text)
{
    long long number = text ? strtoll(text, NULL, 10) : 0;
    return number > 0 && number < INT64_MAX / 2 ? number : 0;
}

static void read_orders(void)
{
    const char *range = getenv(GS_ENV_WATCH_STEPS), *colon = range ? strchr(range, ':') : NULL;
    const char *folder = getenv(GS_ENV_CAPTURE);
    snprintf(session.capture_folder, sizeof session.capture_folder, "%s", folder ? folder : "");
    gs_orders *orders = &session.orders;
    *orders =
        (gs_orders){!variable_is(GS_ENV_LEVEL, "steps"), variable_is(GS_ENV_PRECISION, "1"), session.capture_folder[0],
                    positive_number_in(range), colon ? positive_number_in(colon + 1) : 0};
    if (session.front_end->save_batch || !(orders->check_precision || orders->keep_batches || orders->first_watched))
        return;
    gs_note("--watch-steps, --capture and --precision are for PyTorch, and did nothing in this C trainer.");
    *orders = (gs_orders){.probe_layers = orders->probe_layers};
}

static const char *capture(gs_ticket seen_at)
{
    int64_t step = gs_step_clock_next(gs_records_clock(session.replay.origins.records));
    return session.front_end->save_batch(session.capture_folder, seen_at, step);
}

static void read_settings(void)
{
    gs_chosen_backend = variable_is(GS_ENV_BACKEND, "cpu")     ? GS_BACKEND_CPU
                        : variable_is(GS_ENV_BACKEND, "torch") ? GS_BACKEND_TORCH
                        : variable_is(GS_ENV_BACKEND, "cuda")  ? GS_BACKEND_CUDA
                                                               : GS_BACKEND_AUTO;
    session.layer_interval = positive_number_in(getenv(GS_ENV_LAYER_EVERY));
    session.first_step = positive_number_in(getenv(GS_ENV_FIRST_STEP));
    read_orders();
    if (variable_is(GS_ENV_CUPTI, "1"))
        start_kernel_log();
    if (!session.orders.probe_layers)
        gs_note("Forward passes were not probed (--level steps), so headroom and underflow were not judged. The place "
                "and the cause of inf or NaN are then only guesses: the default level finds them.");
}

static bool begin_run(void)
{
    session.of_parent = session.replay;
    if (!gs_replay_start(&session.replay, &session.orders, session.layer_interval))
        return false;
    gs_plan = gs_plan_requests(session.replay.origins.planner);
    gs_probes_start(&session.replay);
    gs_loop_start(session.front_end, &session.replay);
    gs_loop_count_from(session.first_step, session.first_step ? GS_COUNT_OF_USER : GS_COUNT_OF_OPTIMIZER);
    return true;
}

/* The child is a new process of the trace, which gets rows only if it trains. */
static void after_fork_in_child(void)
{
    gs_channel_begin_again();
    gs_results_use_kernel_log(NULL);
    gs_tracing = gs_tracing && begin_run();
}

bool gs_session_start(const gs_front_end *front_end, const char *script, const char *front_end_name)
{
    const char *socket_path = getenv(GS_ENV_SOCKET);
    if ((session.started && !session.has_ended) || !socket_path || !*socket_path || !gs_channel_open(socket_path))
        return gs_tracing;
    if (session.started) {
        gs_channel_begin_again();
        gs_loop_renumber();
    } else if (pthread_atfork(NULL, NULL, after_fork_in_child) != 0) {
        return false;
    }
    session.started = true;
    session.has_ended = false;
    gs_identity_set_program(script, front_end_name);
    session.front_end = front_end;
    read_settings();
    gs_name_begin_run(session.orders.keep_batches ? capture : NULL);
    return gs_tracing = begin_run();
}

void gs_session_sign_library(void)
{
    gs_channel_sign(GS_SIGN_LIBRARY);
}

void gs_session_end(void)
{
    session.has_ended = true;
    if (!gs_tracing)
        return;
    gs_loop_flush(true);
    if (gs_tracing)
        gs_channel_close();
    gs_tracing = false;
}
