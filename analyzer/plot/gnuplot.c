#include "analyzer/plot/gnuplot.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STREAMS = 3 };

static bool cannot_start(int error)
{
    if (error != ENOENT)
        return complain("cannot run gnuplot: %s", strerror(error));
    return complain("plot needs gnuplot, which is not on PATH. Install it with `apt install gnuplot-nox`, `dnf install "
                    "gnuplot` or `conda install -c conda-forge gnuplot`, or plot the files of `gsanalyze export` on "
                    "another machine");
}

/* The streams are files in memory, so that neither side can block the other. Gives an errno, or 0. */
static int spawn_and_wait(char *const *arguments, const int streams[STREAMS], int *status)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int i = 0; i < STREAMS; i++)
        posix_spawn_file_actions_adddup2(&actions, streams[i], i);
    signal(SIGCHLD, SIG_DFL); /* if it was inherited as ignored, there would be no status to wait for */
    pid_t child;
    int error = posix_spawnp(&child, arguments[0], &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    return error ? error : waitpid(child, status, 0) < 0 ? errno : 0;
}

static void read_all(int stream, text *into)
{
    off_t size = lseek(stream, 0, SEEK_END);
    LIST_RESERVE(*into, into->count + (size_t)(size > 0 ? size : 0) + 1);
    ssize_t got = size > 0 ? pread(stream, into->items + into->count, (size_t)size, 0) : 0;
    into->count += (size_t)(got > 0 ? got : 0);
    into->items[into->count] = '\0';
}

/* gnuplot's last line names the cause. */
static bool explain_failure(int status, text *said)
{
    while (said->count > 0 && strchr(" \t\n", said->items[said->count - 1]))
        said->items[--said->count] = '\0';
    const char *last = strrchr(text_of(said), '\n');
    last = last ? last : text_of(said);
    last += strspn(last, " \t\n");
    if (WIFSIGNALED(status))
        complain("gnuplot was ended by signal %d (%s)", WTERMSIG(status), strsignal(WTERMSIG(status)));
    else
        complain("gnuplot failed%s%s. It must be 5.4 or later, and have pngcairo for a .png", *last ? ": " : "", last);
    return false;
}

/* Gives an errno, or 0. */
static int run_program(char *const *arguments, const text *input, text *output, text *errors, int *status)
{
    int streams[STREAMS], error = 0;
    for (int i = 0; i < STREAMS; i++) {
        if ((streams[i] = memfd_create("gnuplot", MFD_CLOEXEC)) < 0)
            error = errno;
    }
    errno = EFBIG; /* what a short write means */
    if (!error && pwrite(streams[STDIN_FILENO], text_of(input), input->count, 0) != (ssize_t)input->count)
        error = errno;
    if (!error)
        error = spawn_and_wait(arguments, streams, status);
    if (!error) {
        read_all(streams[STDOUT_FILENO], output);
        read_all(streams[STDERR_FILENO], errors);
    }
    for (int i = 0; i < STREAMS; i++) {
        if (streams[i] >= 0)
            close(streams[i]);
    }
    return error;
}

static bool run_with(char *option, const text *script, text *output)
{
    text said = {0};
    int status = 0, error = run_program((char *[]){"gnuplot", option, NULL}, script, output, &said, &status);
    bool ok = error ? cannot_start(error) : (status == 0 && output->count > 0) || explain_failure(status, &said);
    text_free(&said);
    return ok;
}

bool gnuplot_is_there(void)
{
    text nothing = {0}, version = {0};
    bool ok = run_with("--version", &nothing, &version);
    text_free(&version);
    return ok;
}

bool gnuplot_run(const text *script, text *picture)
{
    return run_with("--default-settings", script, picture);
}

void gnuplot_list_characters(text *ranges)
{
    text nothing = {0}, said = {0};
    int status;
    run_program((char *[]){"fc-list", "--format=%{charset} ", NULL}, &nothing, ranges, &said, &status);
    text_free(&said);
}
