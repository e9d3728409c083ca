/* Follows a growing trace. `gstrace run` uses this, with --launch, for its live alerts and its verdict. */
#include "analyzer/commands/commands.h"
#include "analyzer/watch/watcher.h"

static const char help[] = "Usage: gsanalyze watch TRACE [options]\n"
                           "Follows the latest run: a status line, and each finding as it appears.\n"
                           "Waits for a trace that is not there yet, and ends with the run.\n"
                           "Exits 1 if it had an error, and 2 if it had no training.\n"
                           "\n"
                           "  --format jsonl      one JSON object a line, of type status, finding or verdict\n"
                           "  --next              if the latest run has ended, wait for the next\n"
                           "  --tensorboard DIR   also write what `export --format tensorboard` does, live\n"
                           "  --launch ID         follow that launch, without status, until stdin closes\n"
                           "\n"
                           "Example:\n"
                           "  gsanalyze watch db.sqlite\n";

static bool parse(int argc, char **argv, watch_request *into)
{
    static const struct option options[] = {{"format", required_argument, NULL, 'f'},
                                            {"next", no_argument, NULL, 'n'},
                                            {"tensorboard", required_argument, NULL, 't'},
                                            {"launch", required_argument, NULL, 'l'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    static const char *const formats[] = {"text", "jsonl"};
    int format = 0;
    bool ok = true;
    for (int option; ok && (option = next_option(argc, argv, ":h", options, help)) != OPTIONS_END;) {
        if (option == 'f')
            ok = parse_choice("format", optarg, formats, COUNT_OF(formats), &format);
        else if (option == 'n')
            into->awaits_next = true;
        else if (option == 't')
            ok = *(into->board_folder = optarg) || complain("--tensorboard needs a folder");
        else
            ok = option == 'l' && parse_count("--launch", optarg, 1, INT64_MAX, &into->launch);
    }
    into->jsonl = format == 1;
    into->path = argv[optind];
    return ok && ((argc - optind == 1 && *into->path) ||
                  complain("watch needs one trace, as in: gsanalyze watch gstrace.sqlite"));
}

int command_watch(int argc, char **argv)
{
    watch_request request = {0};
    return parse(argc, argv, &request) ? watch(&request) : EXIT_UNUSABLE;
}
