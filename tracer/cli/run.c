/* gstrace run: starts COMMAND, records it, and ends as it ended. */
#include "schemas/common/message.h"
#include "schemas/common/system.h"
#include "tracer/cli/collect/recording.h"
#include "tracer/cli/commands.h"
#include "tracer/cli/launch/command_line.h"
#include "tracer/cli/launch/job.h"
#include "tracer/cli/launch/relay.h"
#include "tracer/cli/launch/signal_mask.h"
#include "tracer/cli/launch/variables.h"

#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static const char help[] = "Usage: gstrace run [-o FILE] [options] [--] COMMAND...\n"
                           "Runs COMMAND unchanged and records its training. Exits as COMMAND does.\n"
                           "\n"
                           "  -o, --output FILE   the trace (default gstrace.sqlite); an existing one gains\n"
                           "                      a run. %h is the host, %r the rank, %p the pid\n"
                           "  --layer-every N     keep per-layer rows for every Nth healthy step\n"
                           "  --level LEVEL       layers (default), or steps for no forward probes\n"
                           "  --backend NAME      read tensors with cpu, torch or cuda (default: by device)\n"
                           "  --cupti             name the CUDA kernels that ran before an inf or NaN\n"
                           "  --no-compile        run torch.compile eagerly, so that every layer is seen\n"
                           "  --watch-steps A:B   watch single ops on these of the trainer's steps\n"
                           "  --capture DIR       save the first batch that gives inf or NaN at each place\n"
                           "  --precision         also find what 16 bits lose without a NaN (slower)\n"
                           "  --first-step N      the first update's number, if the trainer keeps no count\n"
                           "  --stop-on LIST      signal the job on: error, warning, or finding ids (a,b)\n"
                           "  --stop-signal NAME  the signal for --stop-on (default TERM)\n"
                           "  --on-finding CMD    run a shell command with each finding as JSON on stdin\n"
                           "  --journal MODE      auto (default), wal, or rollback for network filesystems\n"
                           "  --config FILE       read options from a JSON file\n"
                           "  -q, --quiet         print no alerts and no verdict\n"
                           "\n"
                           "Example:\n"
                           "  gstrace run -o db.sqlite --stop-on error -- python train.py\n";

/* Returns the job's wait status. */
static int attend(recording *record, pid_t job)
{
    release_descriptor(STDIN_FILENO);
    release_descriptor(STDOUT_FILENO);
    relay signals;
    relay_start(&signals, record->signals, job, record->settings->command, &record->channel);
    recording_start(record, job);

    int status = 0;
    while (waitpid(job, &status, WNOHANG) == 0) {
        recording_wait(record);
        relay_serve(&signals);
    }
    relay_stop(&signals);
    recording_finish(record, &status);
    return status;
}

int run_command(int argc, char **argv)
{
    static options settings;
    static recording record;
    if (!options_parse(&settings, FOR_RUN, argc, argv))
        return EXIT_OWN_FAILURE;
    if (settings.help) {
        fputs(help, stdout);
        return 0;
    }
    if (!settings.command[0]) {
        inform("name the command to trace, as in: gstrace run -- python train.py");
        return EXIT_OWN_FAILURE;
    }
    int failure = job_check(settings.command[0]);
    if (failure)
        return failure;
    if (!variables_prepare(&settings) || !recording_open(&record, &settings))
        return EXIT_OWN_FAILURE;

    pid_t job;
    failure = job_start(&settings, record.channel.address.sun_path, &job);
    if (failure) {
        recording_cancel(&record);
        return failure;
    }
    int status = attend(&record, job);
    if (WIFSIGNALED(status))
        signals_die_of(WTERMSIG(status));
    return WEXITSTATUS(status);
}
