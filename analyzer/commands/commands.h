/* The commands of gsanalyze. A new one is a file here and a row in the table in main.c. */
#ifndef ANALYZER_COMMANDS_H
#define ANALYZER_COMMANDS_H

#include "analyzer/util/base.h"

#include <getopt.h>

/* Each gets its own name as argv[0], and gives the exit status. */
int command_report(int argc, char **argv);
int command_explain(int argc, char **argv);
int command_watch(int argc, char **argv);
int command_whatif(int argc, char **argv);
int command_diff(int argc, char **argv);
int command_export(int argc, char **argv);
int command_plot(int argc, char **argv);
int command_import(int argc, char **argv);

enum { OPTIONS_END = -1, OPTIONS_BAD = '?' };

/* As getopt_long, with `short_options` beginning ":h". --help prints `help` and exits. OPTIONS_BAD has been explained.
 */
int next_option(int argc, char **argv, const char *short_options, const struct option *options, const char *help);

/* Each gives false after saying what the option needs. */
bool parse_count(const char *option, const char *value, int64_t least, int64_t most, int64_t *count);
bool parse_choice(const char *what, const char *value, const char *const *choices, size_t count, int *chosen);
bool parse_text_or_json(const char *value, bool *is_json);

#endif
