#include "analyzer/commands/commands.h"
#include "analyzer/diff/comparison.h"

#include <limits.h>
#include <string.h>

static const char help[] = "Usage: gsanalyze diff BEFORE [AFTER] [options]\n"
                           "Says what changed between two traced runs: findings gone, new and still there,\n"
                           "skips, scale, norms, and the first step at which the runs part.\n"
                           "It takes the latest run of each trace, or the last two runs of a single one.\n"
                           "\n"
                           "  --format FORMAT     text (the default) or json\n"
                           "  --runs A,B          these runs instead, counted from 1\n"
                           "\n"
                           "Exits 0 whether or not they differ, and 2 on unusable input.\n"
                           "\n"
                           "Example:\n"
                           "  gsanalyze diff before.sqlite after.sqlite\n";

typedef struct {
    bool in_json;
    int64_t runs[2]; /* 0 is the latest */
} settings;

static bool parse_runs(char *value, int64_t runs[2])
{
    char *comma = strchr(value, ',');
    if (!comma)
        return complain("--runs needs two run numbers, as in 1,2, not '%s'", value);
    *comma = '\0';
    return parse_count("--runs", value, 1, INT_MAX, &runs[0]) && parse_count("--runs", comma + 1, 1, INT_MAX, &runs[1]);
}

static bool parse(int argc, char **argv, settings *into)
{
    static const struct option options[] = {{"format", required_argument, NULL, 'f'},
                                            {"runs", required_argument, NULL, 'r'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    bool ok = true;
    for (int option; ok && (option = next_option(argc, argv, ":h", options, help)) != OPTIONS_END;) {
        if (option == 'f')
            ok = parse_text_or_json(optarg, &into->in_json);
        else
            ok = option == 'r' && parse_runs(optarg, into->runs);
    }
    bool has_traces = argc - optind == 1 || argc - optind == 2;
    return ok && (has_traces || complain("diff needs two traces, as in: gsanalyze diff before.sqlite after.sqlite"));
}

static bool choose_last_two(job *trace, const char *path, int64_t runs[2])
{
    int latest = job_latest(trace);
    runs[0] = latest - 1;
    runs[1] = latest;
    return latest > 1 || (latest >= 0 && complain("%s has no two runs to compare, so give a second trace", path));
}

static bool compare(attempt *const runs[2], char *const paths[2], bool in_json)
{
    comparison both = {.sides = {side_of(runs[0], paths[0]), side_of(runs[1], paths[1])}};
    bool ok = comparison_run(&both);
    if (ok)
        (in_json ? write_json_comparison : write_text_comparison)(&both, stdout);
    comparison_free(&both);
    return ok;
}

int command_diff(int argc, char **argv)
{
    settings chosen = {0};
    if (!parse(argc, argv, &chosen))
        return EXIT_UNUSABLE;
    char *paths[2] = {argv[optind], argv[argc - 1]};
    job *traces[2] = {job_open(&paths[0], 1)};
    traces[1] = traces[0] ? job_open(&paths[1], 1) : NULL;
    bool ok = traces[1] && (argc - optind == 2 || chosen.runs[0] || choose_last_two(traces[0], paths[0], chosen.runs));

    attempt *runs[2] = {0};
    for (int i = 0; ok && i < 2; i++)
        ok = (runs[i] = attempt_open(traces[i], (int)chosen.runs[i]));
    ok = ok && compare(runs, paths, chosen.in_json);
    for (int i = 0; i < 2; i++) {
        attempt_close(runs[i]);
        job_close(traces[i]);
    }
    return ok ? EXIT_CLEAN : EXIT_UNUSABLE;
}
