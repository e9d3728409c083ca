/* Tells whether the job has had a signal already.
 *
 * A signal does not show whether it was sent to one process, to its group, or to every process in turn. So an idle
 * child stands beside the job: it is in the job's process group and shows the job's command line. What reached the
 * witness reached the job; what reached gstrace alone did not. If gstrace is killed, the witness removes the channel.
 */
#ifndef GS_WITNESS_H
#define GS_WITNESS_H

#include "tracer/cli/channel.h"

#include <stdint.h>
#include <sys/types.h>

typedef struct {
    pid_t pid; /* 0 if there is no witness, who then has seen nothing */
    int line;
} witness;

/* Must be called before any thread starts. `command` is the tail of main's argv. */
void witness_start(witness *self, char **command, const channel *to_remove);

/* Follows a job that has moved to another process group. */
void witness_follow(const witness *self, pid_t job);

/* `since_ms` is on the clock of monotonic_ms. */
bool witness_saw(witness *self, int signal_number, int64_t since_ms);

void witness_dismiss(witness *self);

#endif
