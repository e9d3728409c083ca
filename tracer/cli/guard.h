/* Makes gstrace's own process safe to work in, and remembers how it was started so that the job can start the same.
 * Signals are blocked, never ignored or handled, so a child needs little undone. */
#ifndef GS_GUARD_H
#define GS_GUARD_H

#include <signal.h>

/* First of all. A closed stdin, stdout or stderr cannot come to name one of our files, and a broken pipe or a file
 * size limit becomes a failed write. */
void guard_start(void);

/* From here on the signals that are meant for the job come only through the returned signalfd; -1 if it fails.
 * Those that stop and continue a process keep their effect, so the shell's job control sees gstrace as the job. */
int guard_catch_signals(void);

/* In a forked child: brings back the signal mask and dispositions that gstrace was started with. */
void guard_restore(void);

/* Ends this process by a signal, without a core file that could replace the job's. */
_Noreturn void guard_die_of(int number);

#endif
