#include "tracer/cli/launch/options.h"

#include "schemas/common/message.h"
#include "schemas/common/suggest.h"
#include "schemas/common/system.h"
#include "tracer/cli/launch/signal_names.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Returns the position of the value among the choices, or -1. */
static int choose(const char *value, const char *origin, const char *const choices[], const char *in_words)
{
    suggestion search = {.typed = value};
    for (int i = 0; choices[i]; i++) {
        if (strcmp(value, choices[i]) == 0)
            return i;
        suggest_offer(&search, choices[i]);
    }
    if (search.best)
        inform("%s must be %s, not '%s'; did you mean '%s'?", origin, in_words, value, search.best);
    else
        inform("%s must be %s, not '%s'", origin, in_words, value);
    return -1;
}

static bool copy_text(char *place, size_t size, const char *value, const char *origin)
{
    if (!value[0])
        return complain("%s is empty", origin);
    return snprintf(place, size, "%s", value) < (int)size || complain("%s is longer than %zu bytes", origin, size - 1);
}

static bool read_positive(const char *value, const char *origin, long *number)
{
    return parse_number(value, 1, INT_MAX, number) ||
           complain("%s must be a whole number from 1 to %d, not '%s'", origin, INT_MAX, value);
}

static bool set_flag(bool *flag, const char *value)
{
    *flag = strcmp(value, "true") == 0;
    return true;
}

static bool set_output(options *self, const char *value, const char *origin)
{
    return copy_text(self->output, sizeof self->output, value, origin);
}

static bool set_layer_every(options *self, const char *value, const char *origin)
{
    return read_positive(value, origin, &self->layer_every);
}

static bool set_first_step(options *self, const char *value, const char *origin)
{
    return read_positive(value, origin, &self->first_step);
}

static bool set_watch_steps(options *self, const char *value, const char *origin)
{
    char first[sizeof "2147483647"];
    const char *colon = strchr(value, ':');
    int length = (int)strcspn(value, ":");
    long *steps = self->watch_steps;
    return (snprintf(first, sizeof first, "%.*s", length, value) == length && length < (int)sizeof first &&
            parse_number(first, 1, INT_MAX, &steps[0]) &&
            parse_number(colon ? colon + 1 : first, steps[0], INT_MAX, &steps[1])) ||
           complain("%s must be a first and a last step, counted from 1, as in 1038:1042, not '%s'", origin, value);
}

static bool set_capture(options *self, const char *value, const char *origin)
{
    return copy_text(self->capture, sizeof self->capture, value, origin);
}

static bool set_precision(options *self, const char *value, const char *origin)
{
    (void)origin;
    return set_flag(&self->precision, value);
}

static bool set_level(options *self, const char *value, const char *origin)
{
    static const char *const levels[] = {"layers", "steps", NULL};
    int choice = choose(value, origin, levels, "layers or steps");
    self->level = choice < 0 ? NULL : levels[choice];
    return choice >= 0;
}

static bool set_backend(options *self, const char *value, const char *origin)
{
    static const char *const backends[] = {"cpu", "torch", "cuda", NULL};
    int choice = choose(value, origin, backends, "cpu, torch or cuda");
    self->backend = choice < 0 ? NULL : backends[choice];
    return choice >= 0;
}

static bool set_journal(options *self, const char *value, const char *origin)
{
    static const char *const journals[] = {
        [JOURNAL_AUTO] = "auto", [JOURNAL_WAL] = "wal", [JOURNAL_ROLLBACK] = "rollback", NULL};
    int choice = choose(value, origin, journals, "auto, wal or rollback");
    self->journal = choice < 0 ? JOURNAL_AUTO : (journal_choice)choice;
    return choice >= 0;
}

static bool set_cupti(options *self, const char *value, const char *origin)
{
    (void)origin;
    return set_flag(&self->cupti, value);
}

static bool set_no_compile(options *self, const char *value, const char *origin)
{
    (void)origin;
    return set_flag(&self->no_compile, value);
}

static bool set_quiet(options *self, const char *value, const char *origin)
{
    (void)origin;
    return set_flag(&self->quiet, value);
}

static bool add_stop_on(options *self, const char *value, const char *origin)
{
    for (const char *word = value;; word++) {
        word += strspn(word, " ");
        size_t length = strcspn(word, ",");
        if (length == 0 || length > LONGEST_STOP_WORD || word[0] == '-')
            return complain("%s must be error, warning or finding ids with commas between them, not '%s'", origin,
                            value);
        if (self->stop_on_count == MOST_STOP_WORDS)
            return complain("%s names more than %d findings", origin, MOST_STOP_WORDS);
        memcpy(self->stop_on[self->stop_on_count++], word, length);
        word += length;
        if (!*word)
            return true;
    }
}

static bool set_stop_signal(options *self, const char *value, const char *origin)
{
    self->stop_signal = signal_from_name(value);
    return self->stop_signal || complain("%s must name a signal, such as TERM, INT or USR1, not '%s'", origin, value);
}

static bool set_on_finding(options *self, const char *value, const char *origin)
{
    return copy_text(self->on_finding, sizeof self->on_finding, value, origin);
}

static bool set_pid(options *self, const char *value, const char *origin)
{
    long pid = 0;
    bool valid = read_positive(value, origin, &pid);
    self->pid = (pid_t)pid;
    return valid;
}

const option_spec option_specs[] = {
    {"output", "output", TAKES_TEXT, FOR_BOTH, set_output},
    {"layer-every", "layer_every", TAKES_NUMBER, FOR_BOTH, set_layer_every},
    {"level", "level", TAKES_TEXT, FOR_BOTH, set_level},
    {"backend", "backend", TAKES_TEXT, FOR_BOTH, set_backend},
    {"cupti", "cupti", TAKES_NOTHING, FOR_RUN, set_cupti},
    {"no-compile", "no_compile", TAKES_NOTHING, FOR_RUN, set_no_compile},
    {"first-step", "first_step", TAKES_NUMBER, FOR_BOTH, set_first_step},
    {"watch-steps", "watch_steps", TAKES_TEXT, FOR_BOTH, set_watch_steps},
    {"capture", "capture", TAKES_TEXT, FOR_BOTH, set_capture},
    {"precision", "precision", TAKES_NOTHING, FOR_BOTH, set_precision},
    {"stop-on", "stop_on", TAKES_LIST, FOR_BOTH, add_stop_on},
    {"stop-signal", "stop_signal", TAKES_TEXT, FOR_BOTH, set_stop_signal},
    {"on-finding", "on_finding", TAKES_TEXT, FOR_BOTH, set_on_finding},
    {"journal", "journal", TAKES_TEXT, FOR_BOTH, set_journal},
    {"quiet", "quiet", TAKES_NOTHING, FOR_BOTH, set_quiet},
    {"pid", NULL, TAKES_NUMBER, FOR_COLLECT, set_pid},
    {0},
};

_Static_assert(sizeof option_specs / sizeof *option_specs <= MOST_OPTIONS, "raise MOST_OPTIONS");

void options_init(options *self)
{
    *self = (options){.output = "gstrace.sqlite", .stop_signal = SIGTERM};
}
