/* Waiting for a job that has not begun. Each wait says so on stderr, once. */
#ifndef ANALYZER_WATCH_WAITING_H
#define ANALYZER_WATCH_WAITING_H

#include "analyzer/trace/trace.h"

/* The pid of the launch's gstrace if that runs on this host, or else 0. */
int writer_of(const launch *last);
bool writer_is_gone(int pid);

/* Until something is at the path, which need not be a trace. Gives whether there was nothing at first. Without
 * `is_patient` it gives up in silence after a moment. */
bool wait_for_trace(const char *path, bool is_patient);

/* Until a launch begins, if the latest is over. False after saying why the trace cannot be read. */
bool wait_for_next_launch(char *path);

#endif
