#include "analyzer/watch/watcher.h"

#include "analyzer/watch/display.h"
#include "analyzer/watch/waiting.h"

#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    POLL_MS = 100,
    RETURN_POLL_MS = 500, /* each look for a lost trace opens it */
    RECENT_RUNS = 32      /* looked at for processes of the launch, which may join a run that another began */
};

typedef struct {
    job *files;
    display display;
    const char *board_folder;
    int64_t launch;
    bool for_gstrace;
    LIST(followed) runs;
    bool lost_trace;
    bool is_waiting, had_last_look; /* for a lost trace to come back */
    double launch_start;
    int writer_pid; /* of the launch, if that runs on this host */
} watcher;

static bool find_new_runs(watcher *self)
{
    int latest = job_latest(self->files);
    for (int number = latest > RECENT_RUNS ? latest - RECENT_RUNS : 1; number <= latest; number++) {
        bool is_followed = false;
        for (size_t i = 0; i < self->runs.count; i++)
            is_followed |= self->runs.items[i].attempt->number == number;
        if (is_followed || !job_attempt_has_launch(self->files, number, self->launch))
            continue;
        followed run;
        if (!followed_open(&run, self->files, number, self->board_folder))
            return false;
        *LIST_PUSH(self->runs) = run;
    }
    return latest >= 0;
}

static bool launch_is_over(watcher *self)
{
    launch last;
    int64_t id;
    if (!job_last_launch(self->files, &last, &id))
        return false;
    self->launch = id;
    self->writer_pid = writer_of(&last);
    return last.ended || writer_is_gone(self->writer_pid);
}

/* Gives whether gstrace has said that the trace is complete. */
static bool pause_for_more(const watcher *self, int ms)
{
    char ignored[64];
    struct pollfd input = {.fd = self->for_gstrace ? STDIN_FILENO : -1, .events = POLLIN};
    return poll(&input, 1, ms) > 0 && read(STDIN_FILENO, ignored, sizeof ignored) <= 0;
}

static bool is_in_place(watcher *self, bool at_the_end)
{
    trace_state state = job_catch_up(self->files, at_the_end, &self->launch_start);
    self->is_waiting &= state != TRACE_IN_PLACE;
    self->lost_trace = state == TRACE_LOST;
    return state == TRACE_IN_PLACE;
}

static bool follow(watcher *self)
{
    for (bool at_the_end = false, has_backlog = true; !at_the_end;) {
        at_the_end = pause_for_more(self, has_backlog ? 0 : POLL_MS);
        has_backlog = false;
        if (!is_in_place(self, at_the_end))
            return false;
        at_the_end |= !self->for_gstrace && launch_is_over(self);
        if ((at_the_end && !is_in_place(self, true)) || !find_new_runs(self))
            return false;
        for (size_t i = 0; i < self->runs.count; i++) {
            followed *run = &self->runs.items[i];
            if (!followed_catch_up(run, at_the_end))
                return false;
            announce(&self->display, run, false);
            has_backlog |= run->has_backlog;
        }
        if (self->runs.count > 0 && !self->for_gstrace)
            show_status(&self->display, &self->runs.items[self->runs.count - 1]);
        fflush(stdout);
    }
    bool saw_training = false;
    for (size_t i = 0; i < self->runs.count; i++) {
        conclude(&self->display, &self->runs.items[i]);
        saw_training |= analysis_saw_training(self->runs.items[i].analysis);
    }
    if (self->runs.count == 0)
        return self->for_gstrace || complain("the launch ended before any run began");
    return self->for_gstrace || saw_training;
}

static bool open_and_follow(watcher *self, char *path)
{
    self->lost_trace = false;
    self->files = job_open(&path, 1);
    bool ok = self->files && follow(self);
    while (self->runs.count > 0)
        ok &= followed_close(&self->runs.items[--self->runs.count]);
    job_close(self->files);
    return ok;
}

/* gstrace writes a lost run again, by its own end at the latest. */
static bool wait_for_return(watcher *self, const char *path)
{
    clear_status(&self->display);
    if (!self->is_waiting)
        complain("%s was deleted, moved or overwritten", path);
    self->is_waiting = true;
    while (!self->for_gstrace && self->launch_start != 0 && !self->had_last_look) {
        self->had_last_look = writer_is_gone(self->writer_pid);
        poll(NULL, 0, RETURN_POLL_MS);
        if (looks_like_a_trace(path))
            return true;
    }
    return false;
}

int watch(const watch_request *request)
{
    watcher self = {.display.jsonl = request->jsonl,
                    .board_folder = request->board_folder,
                    .launch = request->launch,
                    .for_gstrace = request->launch > 0};
    if (self.board_folder && !make_folder(self.board_folder)) /* now, and not after hours in a queue */
        return EXIT_UNUSABLE;
    bool is_new = wait_for_trace(request->path, !self.for_gstrace);
    if (request->awaits_next && !is_new && !wait_for_next_launch(request->path))
        return EXIT_UNUSABLE;
    bool ok = open_and_follow(&self, request->path);
    while (self.lost_trace && wait_for_return(&self, request->path))
        ok = open_and_follow(&self, request->path);
    free(self.runs.items);
    return !ok ? EXIT_UNUSABLE : self.display.saw_error && !self.for_gstrace ? EXIT_FINDINGS : EXIT_CLEAN;
}
