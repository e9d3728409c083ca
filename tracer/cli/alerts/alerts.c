#include "tracer/cli/alerts/alerts.h"

#include "schemas/common/message.h"
#include "schemas/common/shell.h"
#include "schemas/common/system.h"
#include "tracer/cli/launch/signal_mask.h"
#include "tracer/cli/launch/signal_names.h"

#include <cjson/cJSON.h>
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

enum {
    VERDICT_WAIT_MS = 30000, /* gsanalyze keeps up with a run, and needs a moment; this is for one that hangs */
    HOOK_WAIT_MS = 10000,    /* enough to send a message, and within the time that schedulers give a job to end */
    MOVE_WAIT_MS = 1000, /* gsanalyze may meet a spoiled trace first, and the writer moves the run within this time */
    RECHECK_MS = 10
};

static bool is_alarming(const char *severity)
{
    return strcmp(severity, "error") == 0 || strcmp(severity, "warning") == 0;
}

bool alerts_check(const options *settings)
{
    for (size_t i = 0; i < settings->stop_on_count; i++) {
        const char *word = settings->stop_on[i];
        if (!is_alarming(word) && !analyzer_knows_finding(word))
            return false;
    }
    return true;
}

void alerts_init(alerts *self, const options *settings, pid_t job)
{
    self->settings = settings;
    self->job = job;
    self->hooks = (hooks){.command = settings->on_finding};
}

static bool must_act(const options *settings)
{
    return settings->stop_on_count > 0 || settings->on_finding[0];
}

static void say_what_is_missing(const alerts *self, const char *event, const char *cause)
{
    inform("gsanalyze %s (%s), so there %s; the trace is not affected", event, cause,
           !self->job                 ? "is no verdict"
           : must_act(self->settings) ? "are no alerts, and --stop-on and --on-finding will not act"
                                      : "are no alerts and no verdict");
}

void alerts_watch(alerts *self, const char *trace, int64_t launch, int moves)
{
    if (moves != self->moves) {
        if (self->watcher.pid)
            analyzer_end(&self->watcher);
        self->moves = moves;
        self->tried_to_start = false;
        self->died_ms = 0;
        self->last_words[0] = '\0';
        self->unrepeated = self->announced_count;
    }
    if (self->tried_to_start || !launch || (self->settings->quiet && !must_act(self->settings)))
        return;
    self->tried_to_start = true;
    if (!analyzer_watch(&self->watcher, trace, launch))
        say_what_is_missing(self, "cannot be started from gstrace's folder", strerror(errno));
}

static bool calls_for_stop(const options *settings, const char *id, const char *severity)
{
    for (size_t i = 0; i < settings->stop_on_count; i++) {
        const char *word = settings->stop_on[i];
        if (strcmp(word, id) == 0 || strcmp(word, severity) == 0 ||
            (strcmp(word, "warning") == 0 && is_alarming(severity)))
            return true;
    }
    return false;
}

static void stop_job(alerts *self, const char *id)
{
    if (!self->job || self->stopped_by[0] || kill(self->job, self->settings->stop_signal) != 0)
        return;
    snprintf(self->stopped_by, sizeof self->stopped_by, "%s", id);
    inform("sent %s to the job because of %s (--stop-on)", signal_name(self->settings->stop_signal), id);
}

static const char *text_of(const cJSON *event, const char *key)
{
    const char *text = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(event, key));
    return text ? text : "";
}

/* FNV-1a over the id and the place. The number of the run and the counts differ from one file to the next. */
static uint64_t hash_of(const cJSON *finding)
{
    static const char *const keys[] = {"id", "model", "layer", "file"};
    const uint64_t prime = 0x100000001b3;
    const cJSON *line = cJSON_GetObjectItemCaseSensitive(finding, "line");
    uint64_t hash = cJSON_IsNumber(line) ? (uint64_t)line->valueint : 0;
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++)
        for (const char *at = text_of(finding, keys[i]); *at; at++)
            hash = (hash ^ (unsigned char)*at) * prime;
    return hash;
}

static bool is_new(alerts *self, const cJSON *finding)
{
    uint64_t hash = hash_of(finding);
    for (size_t i = 0; i < self->unrepeated; i++) {
        if (self->announced[i] == hash) {
            self->announced[i] = self->announced[--self->unrepeated];
            self->announced[self->unrepeated] = hash;
            return false;
        }
    }
    if (self->announced_count < MOST_REMEMBERED_FINDINGS)
        self->announced[self->announced_count++] = hash;
    return true;
}

static void take_finding(alerts *self, const cJSON *finding, const char *line)
{
    const char *id = text_of(finding, "id"), *severity = text_of(finding, "severity");
    if (is_alarming(severity) && !self->settings->quiet)
        inform("%s", text_of(finding, "headline"));
    if (calls_for_stop(self->settings, id, severity))
        stop_job(self, id);
    if (self->settings->on_finding[0])
        hooks_add(&self->hooks, line);
}

static void add_word(FILE *command, const char *word)
{
    char *quoted = shell_quote(word);
    fprintf(command, " %s", quoted ? quoted : "");
    free(quoted);
}

/* The report cannot give the command's arguments, since they are not stored. */
static void say_rerun(const options *settings, const char *rerun_options)
{
    char *line = NULL;
    size_t size;
    FILE *command = open_memstream(&line, &size);
    if (!command)
        return;
    add_word(command, settings->output);
    fprintf(command, " %s --", rerun_options);
    for (char **word = settings->command; *word; word++)
        add_word(command, *word);
    if (fclose(command) == 0)
        inform("for the op and the rows, from the last checkpoint before it if there is one: gstrace run -o%s", line);
    free(line);
}

static void take_line(void *context, const char *line)
{
    alerts *self = context;
    cJSON *event = cJSON_Parse(line);
    const char *type = text_of(event, "type");
    if (!event) {
        snprintf(self->last_words, sizeof self->last_words, "%s", line);
    } else if (strcmp(type, "finding") == 0) {
        if (is_new(self, event))
            take_finding(self, event, line);
    } else if (strcmp(type, "verdict") == 0) {
        self->gave_verdict = true;
        if (!self->settings->quiet)
            inform("%s", text_of(event, "text"));
        if (!self->settings->quiet && self->settings->command[0] && *text_of(event, "rerun_options"))
            say_rerun(self->settings, text_of(event, "rerun_options"));
    }
    cJSON_Delete(event);
}

int alerts_descriptor(const alerts *self)
{
    return self->watcher.pid ? self->watcher.output : -1;
}

static void note_end_of_watcher(alerts *self)
{
    int status = analyzer_end(&self->watcher);
    if (!self->last_words[0])
        snprintf(self->last_words, sizeof self->last_words, "%s",
                 WIFSIGNALED(status) ? signal_name(WTERMSIG(status)) : "it gave no reason");
    self->died_ms = self->gave_verdict ? 0 : monotonic_ms();
}

void alerts_serve(alerts *self)
{
    hooks_serve(&self->hooks);
    if (self->watcher.pid && !analyzer_read(&self->watcher, take_line, self))
        note_end_of_watcher(self);
    if (self->died_ms && (!self->job || monotonic_ms() - self->died_ms > MOVE_WAIT_MS)) {
        say_what_is_missing(self, "ended early", self->last_words);
        self->died_ms = 0;
    }
}

static void serve_while(alerts *self, bool (*busy)(alerts *self), int limit_ms)
{
    int64_t deadline = monotonic_ms() + limit_ms;
    while (busy(self) && monotonic_ms() < deadline && !signals_want_us_to_stop()) {
        poll(&(struct pollfd){.fd = alerts_descriptor(self), .events = POLLIN}, 1, RECHECK_MS);
        alerts_serve(self);
    }
}

static bool is_watching(alerts *self)
{
    return self->watcher.pid != 0;
}

static bool has_hooks(alerts *self)
{
    return hooks_serve(&self->hooks);
}

void alerts_end_watch(alerts *self, bool want_verdict)
{
    if (want_verdict)
        alerts_serve(self);
    if (want_verdict && is_watching(self)) {
        analyzer_ask_verdict(&self->watcher);
        serve_while(self, is_watching, VERDICT_WAIT_MS);
        if (is_watching(self) && !self->gave_verdict)
            say_what_is_missing(self, "was not waited for", "it was still at work");
    }
    if (is_watching(self))
        analyzer_end(&self->watcher);
}

void alerts_end_hooks(alerts *self)
{
    serve_while(self, has_hooks, HOOK_WAIT_MS);
    hooks_abandon(&self->hooks);
}
