/* The options of `gstrace run` and `gstrace collect`. One table serves the command line and the config file. */
#ifndef GS_OPTIONS_H
#define GS_OPTIONS_H

#include "schemas/trace_file.h"

#include <stddef.h>
#include <sys/types.h>

enum { LONGEST_SHELL_COMMAND = 16384, LONGEST_STOP_WORD = 63, MOST_STOP_WORDS = 128, MOST_OPTIONS = 32 };

typedef struct {
    char output[PATH_MAX]; /* before its placeholders are expanded */
    long layer_every;      /* 0, NULL and false leave the choice to the tracer */
    const char *level, *backend;
    long first_step, watch_steps[2];
    char capture[PATH_MAX];
    bool cupti, no_compile, precision, quiet, help;
    char stop_on[MOST_STOP_WORDS][LONGEST_STOP_WORD + 1]; /* severities and finding ids */
    size_t stop_on_count;
    int stop_signal;
    char on_finding[LONGEST_SHELL_COMMAND];
    journal_choice journal;
    pid_t pid;
    char **command; /* the words after the options */
} options;

typedef enum { FOR_RUN = 1, FOR_COLLECT = 2, FOR_BOTH = FOR_RUN | FOR_COLLECT } option_scope;
typedef enum { TAKES_NOTHING, TAKES_NUMBER, TAKES_TEXT, TAKES_LIST } option_argument;

typedef struct {
    const char *name;
    const char *key; /* in a config file, or NULL */
    option_argument takes;
    option_scope scope;
    /* Refuses a bad value in one line that calls the option `origin`. A flag's value is "true" or "false". */
    bool (*set)(options *self, const char *value, const char *origin);
} option_spec;

/* Ends with a row whose name is NULL. */
extern const option_spec option_specs[];

void options_init(options *self);

#endif
