/* Makes gstrace's own process safe to work in, and remembers how it was started so that the job can start the same.
 * Signals are blocked, never ignored or handled, so a child needs little undone. */
#ifndef GS_GUARD_H
#define GS_GUARD_H

#include <stdbool.h>

/* First of all. A closed stdin, stdout or stderr cannot come to name one of our files, and a broken pipe or a file
 * size limit becomes a failed write. */
void guard_start(void);

/* From here on the signals that are meant for the job come only through the returned signalfd; -1 if it fails.
 * Those that stop and continue a process keep their effect, so the shell's job control sees gstrace as the job. */
int guard_catch_signals(void);

/* The job has ended, so signals are now meant for gstrace. */
void guard_take_signals_back(void);

/* Whether the user has since asked gstrace to stop waiting. */
bool guard_was_interrupted(void);

/* In a forked child: brings back the signal mask and dispositions that gstrace was started with. */
void guard_restore(void);

/* Ends this process by a signal, without a core file that could replace the job's. */
_Noreturn void guard_die_of(int number);

#endif
