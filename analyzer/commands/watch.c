/* Follows a growing trace. `gstrace run` uses this, with --launch, for its live alerts and its verdict. */
#include "analyzer/commands/commands.h"
#include "analyzer/engine/batch.h"
#include "analyzer/output/output.h"
#include "analyzer/util/progress.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static const char help[] = "Usage: gsanalyze watch TRACE [--format text|jsonl]\n"
                           "Follows the latest run: a status line, and each finding as it appears.\n"
                           "Ends with the run. Exits 1 if it had an error, and 2 if it had no training.\n"
                           "\n"
                           "  --format jsonl      one JSON object a line, of type status, finding or verdict\n"
                           "  --launch ID         follow that launch, without status, until stdin closes\n"
                           "\n"
                           "Example:\n"
                           "  gsanalyze watch db.sqlite\n";

enum {
    POLL_MS = 100,
    RETURN_POLL_MS = 500, /* each look for a lost trace opens it */
    STRAGGLER_MS = 700,   /* how long the other ranks' records wait for one that is behind */
    ROUNDS_PER_POLL = 1 << 16,
    RECENT_RUNS = 32, /* looked at for processes of the launch, which may join a run that another began */
    PIPED_STATUS_MS = 2000,
    FILE_PATIENCE_MS = 3000 /* for a trace that a job started at the same moment has yet to create */
};

typedef struct {
    attempt *attempt;
    analysis *analysis;
    size_t ranks_seen;
    int64_t last_arrival_ms;
    int64_t held_since_ms; /* of a record that waits for another rank's, or 0 */
    bool has_backlog;
} followed;

typedef struct {
    job *files;
    int jsonl;
    int64_t launch;
    bool for_gstrace;
    LIST(followed) runs;
    int64_t status_steps, next_status_ms;
    bool status_on_screen, saw_error, lost_trace;
    bool is_waiting, had_last_look; /* for a lost trace to come back */
    double launch_start;
    int writer_pid; /* of the launch, if that runs on this host */
} watcher;

static void clear_status(watcher *self)
{
    if (self->status_on_screen)
        fputs("\r\033[K", stdout);
    self->status_on_screen = false;
}

static cJSON *typed(cJSON *object, const char *type, const analysis *of)
{
    json_add_string(object, "type", type);
    json_add_number(object, "run", of->attempt->number);
    return object;
}

static void announce(watcher *self, analysis *of, bool at_the_end)
{
    analysis_resolve(of);
    for (size_t i = 0; i < of->findings.count; i++) {
        finding *each = of->findings.items[i];
        if (!each->shown || each->alerted || (each->tentative && !at_the_end))
            continue;
        each->alerted = true;
        self->saw_error |= each->severity == SEVERITY_ERROR;
        clear_status(self);
        if (self->jsonl) {
            text headline = {0};
            finding_alert(of, each, &headline);
            cJSON *line = typed(json_finding(of, each), "finding", of);
            json_add_string(line, "headline", text_of(&headline));
            json_write(line, true, stdout);
            text_free(&headline);
        } else {
            write_text_finding(of, each, stdout);
            putchar('\n');
        }
    }
}

static void show_status(watcher *self, const analysis *of)
{
    const tally *counts = analysis_summary(of);
    bool redraws = !self->jsonl && isatty(STDOUT_FILENO);
    bool is_due = redraws || (counts && counts->steps != self->status_steps && monotonic_ms() >= self->next_status_ms);
    if (!counts || self->for_gstrace || !is_due)
        return;
    self->status_steps = counts->steps;
    self->next_status_ms = monotonic_ms() + PIPED_STATUS_MS;
    const int64_t remembered = CHAR_BIT * sizeof counts->recent_skips;
    int64_t recent = counts->steps < remembered ? counts->steps : remembered;
    double rate = __builtin_popcountll(counts->recent_skips) / (double)recent;
    if (self->jsonl) {
        cJSON *line = typed(json_summary(of), "status", of);
        json_add_number(line, "step", (double)counts->last_step);
        json_add_number(line, "scale", counts->last_scale);
        json_add_number(line, "skip_rate", rate);
        json_write(line, true, stdout);
        return;
    }
    clear_status(self);
    printf("step %lld  scale %s  skipped %lld (%.0f%% of the last %lld)%s", (long long)counts->last_step,
           spell_scale(counts->last_scale).s, (long long)counts->skipped, 100 * rate, (long long)recent,
           redraws ? "" : "\n");
    self->status_on_screen = redraws;
}

/* `gstrace run` knows the command's arguments, and completes it. */
static void add_rerun(cJSON *line, const analysis *of)
{
    text options = {0};
    for (size_t i = 0; i < of->findings.count && options.count == 0; i++) {
        if (of->findings.items[i]->shown)
            add_rerun_options(&options, of, of->findings.items[i]);
    }
    json_add_string(line, "rerun_options", options.count ? text_of(&options) : NULL);
    text_free(&options);
}

static void conclude(watcher *self, analysis *of)
{
    analysis_finish(of);
    announce(self, of, true);
    text said = {0}, safe = {0};
    (analysis_saw_training(of) ? verdict_line : analysis_explain_no_training)(of, &said);
    text_add_safely(&safe, text_of(&said));
    clear_status(self);
    if (self->jsonl) {
        cJSON *line = typed(cJSON_CreateObject(), "verdict", of);
        json_add_string(line, "text", text_of(&safe));
        json_add_verdict(line, of);
        add_rerun(line, of);
        json_write(line, true, stdout);
    } else {
        puts(text_of(&safe));
    }
    text_free(&said);
    text_free(&safe);
}

static bool find_new_runs(watcher *self)
{
    int latest = job_latest(self->files);
    for (int number = latest > RECENT_RUNS ? latest - RECENT_RUNS : 1; number <= latest; number++) {
        bool is_followed = false;
        for (size_t i = 0; i < self->runs.count; i++)
            is_followed |= self->runs.items[i].attempt->number == number;
        if (is_followed || !job_attempt_has_launch(self->files, number, self->launch))
            continue;
        attempt *opened = attempt_open(self->files, number);
        if (!opened)
            return false;
        *LIST_PUSH(self->runs) = (followed){.attempt = opened, .analysis = analysis_new(opened)};
    }
    return latest >= 0;
}

/* Ranks begin to train together, so those that are still missing after a moment are on other nodes. */
static bool expects_more_ranks(followed *run)
{
    size_t count = run->attempt->processes.count;
    if (count != run->ranks_seen)
        run->last_arrival_ms = monotonic_ms();
    run->ranks_seen = count;
    return count < (size_t)run->attempt->world_size && monotonic_ms() - run->last_arrival_ms <= STRAGGLER_MS;
}

static bool catch_up(followed *run, bool at_the_end)
{
    if (!attempt_refresh(run->attempt))
        return false;
    if (!at_the_end && expects_more_ranks(run))
        return true;
    bool waited = run->held_since_ms && monotonic_ms() - run->held_since_ms > STRAGGLER_MS;
    round_of_records next;
    int status = attempt_next(run->attempt, at_the_end ? READ_ALL : READ_IN_STEP, &next), rounds = 0;
    read_mode mode = at_the_end || (waited && status == 0) ? READ_ALL : READ_IN_STEP;
    if (status == 0)
        status = attempt_next(run->attempt, mode, &next);
    for (; status > 0; status = attempt_next(run->attempt, mode, &next)) {
        analysis_feed(run->analysis, &next);
        if (++rounds == ROUNDS_PER_POLL && !at_the_end)
            break;
    }
    attempt_pause(run->attempt);
    run->has_backlog = status > 0;
    if (!attempt_holds_records(run->attempt))
        run->held_since_ms = 0;
    else if (rounds > 0 || !run->held_since_ms)
        run->held_since_ms = monotonic_ms();
    return status >= 0;
}

static bool writer_is_gone(const watcher *self)
{
    return self->writer_pid > 0 && kill(self->writer_pid, 0) != 0 && errno == ESRCH;
}

static bool launch_is_over(watcher *self)
{
    launch last;
    int64_t id;
    char host[HOST_NAME_MAX + 1] = "";
    if (!job_last_launch(self->files, &last, &id))
        return false;
    self->launch = id;
    gethostname(host, sizeof host - 1);
    self->writer_pid = same_string(last.host, host) ? last.pid : 0;
    return last.ended || writer_is_gone(self);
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
            if (!catch_up(run, at_the_end))
                return false;
            announce(self, run->analysis, false);
            has_backlog |= run->has_backlog;
        }
        if (self->runs.count > 0)
            show_status(self, self->runs.items[self->runs.count - 1].analysis);
        fflush(stdout);
    }
    bool saw_training = false;
    for (size_t i = 0; i < self->runs.count; i++) {
        conclude(self, self->runs.items[i].analysis);
        saw_training |= analysis_saw_training(self->runs.items[i].analysis);
    }
    if (self->runs.count == 0)
        return self->for_gstrace || complain("the launch ended before any run began");
    return self->for_gstrace || saw_training;
}

static void wait_for_file(const char *path)
{
    struct stat status;
    for (int waited = 0; waited < FILE_PATIENCE_MS && (stat(path, &status) != 0 || status.st_size == 0);
         waited += POLL_MS)
        poll(NULL, 0, POLL_MS);
}

static bool open_and_follow(watcher *self, char *path)
{
    self->lost_trace = false;
    self->files = job_open(&path, 1);
    bool ok = self->files && follow(self);
    while (self->runs.count > 0) {
        followed *run = &self->runs.items[--self->runs.count];
        analysis_free(run->analysis);
        attempt_close(run->attempt);
    }
    job_close(self->files);
    return ok;
}

/* gstrace writes a lost run again, by its own end at the latest. */
static bool wait_for_return(watcher *self, const char *path)
{
    clear_status(self);
    if (!self->is_waiting)
        complain("%s was deleted, moved or overwritten", path);
    self->is_waiting = true;
    while (!self->for_gstrace && self->launch_start != 0 && !self->had_last_look) {
        self->had_last_look = writer_is_gone(self);
        poll(NULL, 0, RETURN_POLL_MS);
        if (looks_like_a_trace(path))
            return true;
    }
    return false;
}

int command_watch(int argc, char **argv)
{
    static const struct option options[] = {{"format", required_argument, NULL, 'f'},
                                            {"launch", required_argument, NULL, 'l'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    static const char *const formats[] = {"text", "jsonl"};
    watcher self = {0};
    for (int option; (option = next_option(argc, argv, ":h", options, help)) != OPTIONS_END;) {
        self.for_gstrace |= option == 'l';
        if (option == 'f' ? !parse_choice("format", optarg, formats, COUNT_OF(formats), &self.jsonl)
                          : option != 'l' || !parse_count("--launch", optarg, 1, INT64_MAX, &self.launch))
            return EXIT_UNUSABLE;
    }
    if (argc - optind != 1) {
        complain("watch needs one trace, as in: gsanalyze watch gstrace.sqlite");
        return EXIT_UNUSABLE;
    }
    wait_for_file(argv[optind]);
    bool ok = open_and_follow(&self, argv[optind]);
    while (self.lost_trace && wait_for_return(&self, argv[optind]))
        ok = open_and_follow(&self, argv[optind]);
    free(self.runs.items);
    return !ok ? EXIT_UNUSABLE : self.saw_error && !self.for_gstrace ? EXIT_FINDINGS : EXIT_CLEAN;
}
