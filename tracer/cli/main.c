/* gstrace: chooses the subcommand. A new one is a file, a line in commands.h and a row in this table. */
#include "schemas/common/message.h"
#include "schemas/common/suggest.h"
#include "schemas/libraries.h"
#include "tracer/cli/commands.h"
#include "tracer/cli/launch/job.h"
#include "tracer/cli/launch/signal_mask.h"

#include <stdio.h>
#include <string.h>

static const struct {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary; /* NULL for one that people do not run themselves */
} commands[] = {
    {"run", run_command, "run a training command and record it"},
    {"doctor", doctor_command, "say what can be traced on this machine, and why not"},
    {"collect", collect_command, NULL},
};

enum { COMMAND_COUNT = sizeof commands / sizeof *commands };

static int print_help(void)
{
    puts("Usage: gstrace COMMAND [options]\n\n"
         "Records mixed-precision training into a trace, which gsanalyze diagnoses.\n\n"
         "Commands:");
    for (size_t i = 0; i < COMMAND_COUNT; i++)
        if (commands[i].summary)
            printf("  %-9s %s\n", commands[i].name, commands[i].summary);
    puts("\nSee also `gstrace COMMAND --help` and `gstrace --version`.\n\n"
         "Example:\n"
         "  gstrace run -o db.sqlite -- python train.py\n"
         "  gsanalyze report db.sqlite");
    return 0;
}

static int refuse_command(const char *word)
{
    suggestion search = {.typed = word};
    suggest_offer(&search, "--help");
    suggest_offer(&search, "--version");
    for (size_t i = 0; i < COMMAND_COUNT; i++)
        suggest_offer(&search, commands[i].name);
    const char *what = word[0] == '-' ? "option" : "command";
    if (search.best)
        suggest_complain(what, &search);
    else
        inform("unknown %s '%s'; to trace a program, use: gstrace run [options] -- COMMAND...", what, word);
    return EXIT_OWN_FAILURE;
}

int main(int argc, char **argv)
{
    signals_start();
    if (argc < 2) {
        inform("name a command, as in: gstrace run -- python train.py (see gstrace --help)");
        return EXIT_OWN_FAILURE;
    }
    if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0 || strcmp(argv[1], "help") == 0)
        return print_help();
    if (strcmp(argv[1], "--version") == 0) {
        puts("gstrace " GS_VERSION);
        return 0;
    }
    for (size_t i = 0; i < COMMAND_COUNT; i++)
        if (strcmp(argv[1], commands[i].name) == 0)
            return gs_libraries_will_do() ? commands[i].run(argc - 1, argv + 1) : EXIT_OWN_FAILURE;
    return refuse_command(argv[1]);
}
