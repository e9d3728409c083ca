#include "tracer/cli/launch/job.h"

#include "schemas/common/message.h"
#include "schemas/common/system.h"
#include "schemas/wire.h"
#include "tracer/cli/launch/signal_mask.h"
#include "tracer/cli/launch/variables.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static int execution_error(const char *path)
{
    struct stat facts;
    if (stat(path, &facts) != 0)
        return errno;
    if (S_ISDIR(facts.st_mode))
        return EISDIR;
    return faccessat(AT_FDCWD, path, X_OK, AT_EACCESS) == 0 ? 0 : errno;
}

static int search_error(const char *program, const char *folders)
{
    int error = ENOENT;
    for (const char *folder = folders;; folder++) {
        int length = (int)strcspn(folder, ":");
        char path[2 * PATH_MAX];
        snprintf(path, sizeof path, "%.*s%s%s", length, folder, length ? "/" : "", program);
        int outcome = execution_error(path);
        if (outcome == 0)
            return 0;
        if (outcome == EACCES && access(path, F_OK) == 0)
            error = EACCES;
        folder += length;
        if (!*folder)
            return error;
    }
}

static int refuse_to_run(const char *program, int error)
{
    if (error != ENOENT)
        inform("cannot run %s: %s", program, strerror(error));
    else if (!strchr(program, '/') && access(program, F_OK) == 0)
        inform("cannot run %s: command not found. For the file in this folder, put its interpreter or ./ before it",
               program);
    else
        inform("cannot run %s: command not found", program);
    return error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE;
}

int job_check(const char *program)
{
    const char *folders = getenv("PATH");
    int error =
        strchr(program, '/') ? execution_error(program) : search_error(program, folders ? folders : "/bin:/usr/bin");
    return error ? refuse_to_run(program, error) : 0;
}

void put_adapter_on_python_path(void)
{
    char adapter[PATH_MAX], *joined;
    if (!beside_program(ADAPTER_FOLDER, adapter))
        return;
    /* An empty entry would put the current folder on the path. */
    const char *own = getenv("PYTHONPATH");
    if (asprintf(&joined, "%s%s%s", adapter, own && own[0] ? ":" : "", own ? own : "") < 0)
        return;
    setenv("PYTHONPATH", joined, 1);
    free(joined);
}

static void set_variable(const char *name, const char *value)
{
    setenv(name, value, 1);
}

static void switch_tracer_on(const options *settings, const char *socket_path)
{
    set_variable(GS_ENV_SOCKET, socket_path);
    put_adapter_on_python_path();
    variables_list(settings, set_variable);
}

/* `report` closes if the exec succeeds, and otherwise carries its error. */
static _Noreturn void become_job(const options *settings, const char *socket_path, int report)
{
    switch_tracer_on(settings, socket_path);
    signals_restore();
    execvp(settings->command[0], settings->command);
    int error = errno;
    _exit(write(report, &error, sizeof error) < 0 ? EXIT_OWN_FAILURE : EXIT_CANNOT_EXECUTE);
}

static int await_exec(const char *program, pid_t job, int report)
{
    int error;
    if (read(report, &error, sizeof error) != sizeof error)
        return 0;
    waitpid(job, NULL, 0);
    if (error != ENOENT)
        return refuse_to_run(program, error);
    inform("cannot run %s: the interpreter that it names was not found", program);
    return EXIT_NOT_FOUND;
}

int job_start(const options *settings, const char *socket_path, pid_t *job)
{
    int report[2];
    if (pipe2(report, O_CLOEXEC) != 0 || (*job = fork()) < 0) {
        inform("cannot start a process: %s", strerror(errno));
        return EXIT_OWN_FAILURE;
    }
    if (*job == 0)
        become_job(settings, socket_path, report[1]);
    close(report[1]);
    int status = await_exec(settings->command[0], *job, report[0]);
    close(report[0]);
    return status;
}
