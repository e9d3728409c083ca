#include "tracer/cli/options.h"

#include "tracer/cli/config.h"
#include "tracer/cli/say.h"
#include "tracer/cli/signal_names.h"
#include "tracer/cli/system.h"
#include "tracer/runtime/wire.h"
#include "tracer/support/suggest.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_ORIGIN = 32, FIRST_LONG_CODE = 256 };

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
        say("%s must be %s, not '%s'; did you mean '%s'?", origin, in_words, value, search.best);
    else
        say("%s must be %s, not '%s'", origin, in_words, value);
    return -1;
}

static bool copy_text(char *place, size_t size, const char *value, const char *origin)
{
    if (!value[0])
        return refuse("%s is empty", origin);
    return snprintf(place, size, "%s", value) < (int)size || refuse("%s is longer than %zu bytes", origin, size - 1);
}

static bool read_positive(const char *value, const char *origin, long *number)
{
    return parse_number(value, 1, INT_MAX, number) ||
           refuse("%s must be a whole number from 1 to %d, not '%s'", origin, INT_MAX, value);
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
            return refuse("%s must be error, warning or finding ids with commas between them, not '%s'", origin, value);
        if (self->stop_on_count == MOST_STOP_WORDS)
            return refuse("%s names more than %d findings", origin, MOST_STOP_WORDS);
        memcpy(self->stop_on[self->stop_on_count++], word, length);
        word += length;
        if (!*word)
            return true;
    }
}

static bool set_stop_signal(options *self, const char *value, const char *origin)
{
    self->stop_signal = signal_from_name(value);
    return self->stop_signal || refuse("%s must name a signal, such as TERM, INT or USR1, not '%s'", origin, value);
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
    {"layer-every", "layer_every", TAKES_NUMBER, FOR_RUN, set_layer_every},
    {"level", "level", TAKES_TEXT, FOR_RUN, set_level},
    {"backend", "backend", TAKES_TEXT, FOR_RUN, set_backend},
    {"cupti", "cupti", TAKES_NOTHING, FOR_RUN, set_cupti},
    {"no-compile", "no_compile", TAKES_NOTHING, FOR_RUN, set_no_compile},
    {"stop-on", "stop_on", TAKES_LIST, FOR_BOTH, add_stop_on},
    {"stop-signal", "stop_signal", TAKES_TEXT, FOR_BOTH, set_stop_signal},
    {"on-finding", "on_finding", TAKES_TEXT, FOR_BOTH, set_on_finding},
    {"journal", "journal", TAKES_TEXT, FOR_BOTH, set_journal},
    {"quiet", "quiet", TAKES_NOTHING, FOR_BOTH, set_quiet},
    {"pid", NULL, TAKES_NUMBER, FOR_COLLECT, set_pid},
    {0},
};

/* The rows of option_specs with their end, and --config and --help. */
enum { LONG_OPTION_COUNT = sizeof option_specs / sizeof *option_specs + 2 };

void options_init(options *self)
{
    *self = (options){.output = "gstrace.sqlite", .stop_signal = SIGTERM};
}

static void list_long_options(option_scope scope, struct option *list)
{
    for (int i = 0; option_specs[i].name; i++)
        if (option_specs[i].scope & scope)
            *list++ = (struct option){option_specs[i].name, option_specs[i].takes != TAKES_NOTHING, NULL,
                                      FIRST_LONG_CODE + i};
    *list++ = (struct option){"config", required_argument, NULL, 'c'};
    *list++ = (struct option){"help", no_argument, NULL, 'h'};
    *list = (struct option){0};
}

static int next_option(int argc, char **argv, const struct option *list)
{
    return getopt_long(argc, argv, "+:o:qh", list, NULL);
}

static const option_spec *spec_of(int code)
{
    if (code >= FIRST_LONG_CODE)
        return &option_specs[code - FIRST_LONG_CODE];
    const char *name = code == 'o' ? "output" : code == 'q' ? "quiet" : "";
    for (const option_spec *spec = option_specs; spec->name; spec++)
        if (strcmp(spec->name, name) == 0)
            return spec;
    return NULL;
}

/* The first pass over the command line: its form, --help and --config. */
static bool read_config_files(options *self, int argc, char **argv, const struct option *list)
{
    optind = 0;
    for (int code; !self->help && (code = next_option(argc, argv, list)) != -1;) {
        if (code == '?' || code == ':') {
            suggest_option("gstrace", code, argv, list);
            return false;
        }
        self->help = code == 'h';
        if (code == 'c' && !config_read(self, optarg))
            return false;
    }
    return true;
}

static bool read_command_line(options *self, int argc, char **argv, const struct option *list, bool *named_backend)
{
    optind = 0;
    for (int code; (code = next_option(argc, argv, list)) != -1;) {
        const option_spec *spec = spec_of(code);
        if (!spec)
            continue;
        char origin[LONGEST_ORIGIN];
        snprintf(origin, sizeof origin, "--%s", spec->name);
        if (!spec->set(self, spec->takes == TAKES_NOTHING ? "true" : optarg, origin))
            return false;
        *named_backend |= spec->set == set_backend;
    }
    self->command = argv + optind;
    return true;
}

bool options_parse(options *self, option_scope scope, int argc, char **argv)
{
    struct option list[LONG_OPTION_COUNT];
    list_long_options(scope, list);
    options_init(self);
    if (!read_config_files(self, argc, argv, list))
        return false;
    if (self->help)
        return true;
    bool named_backend = false;
    if (!read_command_line(self, argc, argv, list, &named_backend))
        return false;
    const char *backend = getenv(GS_ENV_BACKEND);
    return named_backend || !backend || !backend[0] || set_backend(self, backend, GS_ENV_BACKEND);
}
