/* gsanalyze: finds the command and runs it. */
#include "analyzer/commands/commands.h"
#include "schemas/common/suggest.h"
#include "schemas/libraries.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

static const struct {
    const char *name, *purpose;
    int (*run)(int argc, char **argv);
} commands[] = {
    {"report", "name each fault, its place and its fix", command_report},
    {"explain", "say what a finding means", command_explain},
    {"watch", "follow a run while it is alive", command_watch},
    {"whatif", "predict the skips under another loss scaler", command_whatif},
    {"diff", "say what changed between two runs", command_diff},
    {"export", "write a run as CSV files, or for TensorBoard", command_export},
    {"plot", "draw the dashboard of a run", command_plot},
    {"import", "make a trace from a training log or a CSV file", command_import},
};

static void print_help(FILE *out)
{
    fputs("Usage: gsanalyze COMMAND [options]\n"
          "Diagnoses mixed-precision training from a trace that `gstrace run` has recorded.\n\n",
          out);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(out, "  %-9s %s\n", commands[i].name, commands[i].purpose);
    fputs("\nEach command takes --help. `gsanalyze --version` gives the version.\n\n"
          "Example:\n  gsanalyze report db.sqlite\n",
          out);
}

static int run(int argc, char **argv)
{
    bool wants_help = argc > 1 && (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0);
    if (argc < 2 || wants_help) {
        print_help(wants_help ? stdout : stderr);
        return wants_help ? EXIT_CLEAN : EXIT_UNUSABLE;
    }
    if (strcmp(argv[1], "--version") == 0) {
        puts("gsanalyze " GS_VERSION);
        return EXIT_CLEAN;
    }
    suggestion search = {.typed = argv[1]};
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(argv[1], commands[i].name) == 0)
            return gs_libraries_will_do() ? commands[i].run(argc - 1, argv + 1) : EXIT_UNUSABLE;
        suggest_offer(&search, commands[i].name);
    }
    suggest_offer(&search, "--help");
    suggest_offer(&search, "--version");
    suggest_complain("command", &search);
    return EXIT_UNUSABLE;
}

int main(int argc, char **argv)
{
    message_sender = "gsanalyze";
    int status = run(argc, argv);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        complain("cannot write the output: %s", strerror(errno));
        return EXIT_UNUSABLE;
    }
    return status;
}
