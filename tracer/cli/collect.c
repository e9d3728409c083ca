/* gstrace collect: records the process that runs it, which is how gstrace.trace() and gstrace.start() work. */
#include "schemas/common/message.h"
#include "schemas/common/system.h"
#include "tracer/cli/collect/recording.h"
#include "tracer/cli/commands.h"
#include "tracer/cli/launch/command_line.h"
#include "tracer/cli/launch/job.h"
#include "tracer/cli/launch/variables.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

enum { STAT_PREFIX_BYTES = 128 }; /* holds the pid, the name and the state */

static const char help[] = "Usage: gstrace collect [-o FILE] [options] --pid PID\n"
                           "The recorder behind gstrace.trace() and gstrace.start(). It cannot attach to a\n"
                           "running job: PID must be the process that runs it. Prints the socket to connect\n"
                           "to, then ends when PID ends or has disconnected.\n"
                           "\n"
                           "The options are those of `gstrace run`, but --cupti and --no-compile.\n"
                           "\n"
                           "Example, in a notebook:\n"
                           "  with gstrace.trace(\"db.sqlite\") as run: train()\n";

/* What follows the name in the process's stat file: " S 1234 ...", its state and its parent. NULL if it cannot be read.
 */
static const char *read_stat(pid_t pid, char facts[STAT_PREFIX_BYTES], bool *has_file)
{
    char path[sizeof "/proc/-2147483648/stat"];
    snprintf(path, sizeof path, "/proc/%d/stat", (int)pid);
    FILE *file = fopen(path, "re");
    *has_file = file;
    if (!file)
        return NULL;
    facts[fread(facts, 1, STAT_PREFIX_BYTES - 1, file)] = '\0';
    fclose(file);
    const char *end_of_name = strrchr(facts, ')');
    return end_of_name ? end_of_name + 1 : NULL;
}

/* A zombie has ended too. Its parent may not reap it until we have let go of its stderr. */
static bool is_alive(pid_t pid)
{
    char facts[STAT_PREFIX_BYTES];
    bool has_file;
    const char *state = read_stat(pid, facts, &has_file);
    return has_file ? state && strncmp(state, " Z", strlen(" Z")) != 0 : kill(pid, 0) == 0 || errno == EPERM;
}

/* A wrapper may stand in between, as that of an installed wheel can. */
static bool is_our_ancestor(pid_t pid)
{
    char facts[STAT_PREFIX_BYTES];
    bool has_file;
    pid_t each = getppid();
    for (const char *state; each > 1 && each != pid && (state = read_stat(each, facts, &has_file));)
        each = (pid_t)strtol(state + strlen(" S"), NULL, 10);
    return each == pid;
}

/* Other signals are meant for the notebook, which outlives an interrupt. */
static bool was_terminated(int signals)
{
    bool terminated = false;
    for (struct signalfd_siginfo info; read(signals, &info, sizeof info) > 0;)
        terminated |= info.ssi_signo == SIGTERM;
    return terminated;
}

static bool check(const options *settings)
{
    if (settings->command[0])
        return complain("collect takes no command; to start '%s', use gstrace run", settings->command[0]);
    if (!settings->pid)
        return complain("collect needs --pid, the process that trains");
    if (!is_alive(settings->pid))
        return complain("there is no process %d", (int)settings->pid);
    return is_our_ancestor(settings->pid) ||
           complain("cannot attach to a running job. Start it under `gstrace run`, or call gstrace.start() inside it");
}

static void print_variable(const char *name, const char *value)
{
    dprintf(STDOUT_FILENO, "%s=%s%c", name, value, '\0');
}

int collect_command(int argc, char **argv)
{
    static options settings;
    static recording record;
    if (!options_parse(&settings, FOR_COLLECT, argc, argv))
        return EXIT_OWN_FAILURE;
    if (settings.help) {
        fputs(help, stdout);
        return 0;
    }
    if (!check(&settings) || !variables_prepare(&settings) || !recording_open(&record, &settings))
        return EXIT_OWN_FAILURE;
    recording_start(&record, settings.pid);
    if (!record.intake)
        return EXIT_OWN_FAILURE;

    dprintf(STDOUT_FILENO, "%s\n", record.channel.address.sun_path);
    variables_list(&settings, print_variable);
    release_descriptor(STDOUT_FILENO);
    release_descriptor(STDIN_FILENO);
    while (is_alive(settings.pid) && !intake_is_deserted(record.intake) && !was_terminated(record.signals))
        recording_wait(&record);
    recording_finish(&record, NULL);
    return 0;
}
