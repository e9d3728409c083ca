#include "analyzer/export/export.h"
#include "analyzer/commands/commands.h"
#include "analyzer/tensorboard/board.h"

#include <limits.h>

static const char help[] = "Usage: gsanalyze export TRACE... -o DIR [options]\n"
                           "Writes a run as CSV files: steps.csv, layers.csv and events.csv with the\n"
                           "columns of the trace's views, findings.csv, and what else `gsanalyze plot DIR`\n"
                           "draws. Several traces are the nodes of one job.\n"
                           "\n"
                           "  -o, --output DIR    the folder, which is made if it is missing\n"
                           "  --format FORMAT     csv (the default), or tensorboard: an event file with the\n"
                           "                      scale, skips, loss, norms, headroom and findings\n"
                           "  --run N             an earlier run, counted from 1 (default: the latest)\n"
                           "\n"
                           "Example:\n"
                           "  gsanalyze export db.sqlite -o csv\n"
                           "  gsanalyze export db.sqlite --format tensorboard -o runs/first\n";

enum { FORMAT_CSV, FORMAT_TENSORBOARD };
static const char *const formats[] = {[FORMAT_CSV] = "csv", [FORMAT_TENSORBOARD] = "tensorboard"};

static bool parse(int argc, char **argv, export_request *into, int *format)
{
    static const struct option options[] = {{"output", required_argument, NULL, 'o'},
                                            {"format", required_argument, NULL, 'f'},
                                            {"run", required_argument, NULL, 'r'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    int64_t run = 0;
    for (int option; (option = next_option(argc, argv, ":ho:", options, help)) != OPTIONS_END;) {
        if (option == 'o')
            into->folder = optarg;
        else if (option == 'f' ? !parse_choice("format", optarg, formats, COUNT_OF(formats), format)
                               : option != 'r' || !parse_count("--run", optarg, 1, INT_MAX, &run))
            return false;
    }
    into->traces = argv + optind;
    into->trace_count = (size_t)(argc - optind);
    into->run = (int)run;
    return (into->trace_count > 0 && into->folder && *into->folder) ||
           complain("export needs a trace and a folder, as in: gsanalyze export gstrace.sqlite -o csv");
}

int command_export(int argc, char **argv)
{
    export_request request = {0};
    int format = FORMAT_CSV;
    if (!parse(argc, argv, &request, &format))
        return EXIT_UNUSABLE;
    return (format == FORMAT_CSV ? export_run : board_export)(&request) ? EXIT_CLEAN : EXIT_UNUSABLE;
}
