#include "analyzer/commands/commands.h"
#include "analyzer/import/event_folder.h"
#include "analyzer/import/formats.h"
#include "analyzer/import/store.h"
#include "analyzer/import/timeline.h"
#include "schemas/logged.h"

#include <signal.h>

static const char help[] = "Usage: gsanalyze import LOG -o TRACE [options]\n"
                           "Makes a trace from the log of a run that was not traced, for report and plot.\n"
                           "LOG is a trainer's output, JSON lines, a notebook, a trainer_state.json, a CSV\n"
                           "file, or a TensorBoard event file or its folder; - is stdin.\n"
                           "\n"
                           "  -o, --output TRACE    the trace to write; an existing one gains a run\n"
                           "  --scale-column NAME   the column or tag of the loss scale, if it is unusual\n"
                           "\n"
                           "Example:\n"
                           "  gsanalyze import train.log -o train.sqlite\n";

static bool parse(int argc, char **argv, log_options *options, const char **output)
{
    static const struct option known[] = {{"output", required_argument, NULL, 'o'},
                                          {"scale-column", required_argument, NULL, 's'},
                                          {"help", no_argument, NULL, 'h'},
                                          {0}};
    for (int option; (option = next_option(argc, argv, ":ho:", known, help)) != OPTIONS_END;) {
        if (option == OPTIONS_BAD)
            return false;
        *(option == 'o' ? output : &options->scale_column) = optarg;
    }
    if (argc - optind > 1)
        return complain("import takes one log; join the parts of one run with cat, and give -");
    return (optind < argc && *output && **output) ||
           complain("import needs a log and a trace, as in: gsanalyze import train.log -o train.sqlite");
}

static bool import(training_log *log, const char *name, const char *output)
{
    log_totals totals = lay_out(log, NULL, NULL);
    if (log->too_long)
        return complain("%s has more skips and progress lines than the limit of %s", name,
                        spell_number(MOST_LOG_ROWS).s);
    if (totals.rows == 0)
        return complain(
            "%s is a %s log, but shows no update and no skip; give a part that was written while it trained", name,
            log->format->name);
    signal(SIGXFSZ, SIG_IGN); /* so that a quota is an error, after which the trace is put back */
    int64_t run = store_log(log, name, totals.has_scale, output);
    if (!run)
        return false;
    text line = {0};
    text_add(&line, "%s: run %lld is %s, read as %s: %s%s, ", output, (long long)run, base_name(name),
             log->format->name, totals.flags & GS_LOG_UNCOUNTED ? "at least " : "",
             spell_count(totals.applied + totals.skipped, "update").s);
    text_add(&line, "%s %sskipped", spell_number((double)totals.skipped).s,
             totals.flags & GS_LOG_HIDES_SKIPS ? "seen to be " : "");
    print_line_safely(stdout, text_of(&line));
    text_free(&line);
    return true;
}

int command_import(int argc, char **argv)
{
    log_options options = {0};
    const char *output = NULL;
    line_reader *file = parse(argc, argv, &options, &output) ? log_open(argv[optind]) : NULL;
    training_log log = {0};
    bool imported = file && log_read(&log, file, &options) && import(&log, lines_name(file), output);
    log_free(&log);
    lines_close(file);
    return imported ? EXIT_CLEAN : EXIT_UNUSABLE;
}
