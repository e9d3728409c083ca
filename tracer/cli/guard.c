#include "tracer/cli/guard.h"

#include <fcntl.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

enum { SHELL_STATUS_OF_SIGNALS = 128 };

static sigset_t first_mask;
static struct sigaction first_child_action;

void guard_start(void)
{
    /* These close on exec, so the job finds them closed as it would have. */
    for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; descriptor++)
        if (fcntl(descriptor, F_GETFD) < 0)
            open("/dev/null", O_RDWR | O_CLOEXEC);

    sigset_t failed_writes;
    sigemptyset(&failed_writes);
    sigaddset(&failed_writes, SIGPIPE);
    sigaddset(&failed_writes, SIGXFSZ);
    sigprocmask(SIG_BLOCK, &failed_writes, &first_mask);

    /* With SIGCHLD ignored the job's status would be thrown away. */
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &first_child_action);
}

int guard_catch_signals(void)
{
    static const int own[] = {SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT, SIGPIPE, SIGXFSZ,
                              SIGSEGV, SIGBUS,  SIGFPE,  SIGILL,  SIGTRAP, SIGSYS};
    sigset_t caught;
    sigfillset(&caught);
    for (size_t i = 0; i < sizeof own / sizeof *own; i++)
        sigdelset(&caught, own[i]);
    sigprocmask(SIG_BLOCK, &caught, NULL);
    return signalfd(-1, &caught, SFD_CLOEXEC | SFD_NONBLOCK);
}

void guard_restore(void)
{
    sigaction(SIGCHLD, &first_child_action, NULL);
    sigprocmask(SIG_SETMASK, &first_mask, NULL);
}

void guard_die_of(int number)
{
    prctl(PR_SET_DUMPABLE, 0);
    signal(number, SIG_DFL);
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    raise(number);
    _exit(SHELL_STATUS_OF_SIGNALS + number); /* the first process of a container cannot be killed this way */
}
