#include "analyzer/watch/display.h"

#include "analyzer/engine/batch.h"
#include "analyzer/output/output.h"
#include "schemas/common/system.h"

#include <limits.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { PIPED_STATUS_MS = 2000 };

void clear_status(display *self)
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

void announce(display *self, followed *run, bool at_the_end)
{
    analysis *of = run->analysis;
    analysis_resolve(of);
    for (size_t i = 0; i < of->findings.count; i++) {
        finding *each = of->findings.items[i];
        if (!each->shown || each->alerted || (each->tentative && !at_the_end))
            continue;
        each->alerted = true;
        self->saw_error |= each->severity == SEVERITY_ERROR;
        if (run->board)
            board_add_finding(run->board, each);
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
    if (run->board)
        board_flush(run->board);
}

static void add_reading(text *to, const char *name, reading last)
{
    if (!isnan(last.value) || last.is_nonfinite)
        text_add(to, "  %s %s", name, isnan(last.value) ? "inf/NaN" : spell_number(last.value).s);
}

/* A line that wraps could not be redrawn in place. */
static int terminal_room(void)
{
    struct winsize size;
    return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col - 1 : INT_MAX;
}

void show_status(display *self, const followed *run)
{
    const analysis *of = run->analysis;
    const tally *counts = analysis_summary(of);
    bool redraws = !self->jsonl && isatty(STDOUT_FILENO);
    if (!counts || (!redraws && (counts->steps == self->status_steps || monotonic_ms() < self->next_status_ms)))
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
        json_add_number(line, "trainer_step", (double)counts->last_trainer_step);
        json_add_number(line, "loss", run->loss.value);
        json_add_number(line, "grad_norm", run->norm.value);
        json_write(line, true, stdout);
        return;
    }
    text line = {0};
    text_add(&line, "step %lld  scale %s  skipped %lld (%.0f%% of the last %lld)", (long long)counts->last_trainer_step,
             spell_scale(counts->last_scale).s, (long long)counts->skipped, 100 * rate, (long long)recent);
    add_reading(&line, "loss", run->loss);
    add_reading(&line, "norm", run->norm);
    clear_status(self);
    printf("%.*s%s", redraws ? terminal_room() : INT_MAX, text_of(&line), redraws ? "" : "\n");
    self->status_on_screen = redraws;
    text_free(&line);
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

void conclude(display *self, followed *run)
{
    analysis *of = run->analysis;
    analysis_finish(of);
    announce(self, run, true);
    if (run->board)
        board_conclude(run->board);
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
