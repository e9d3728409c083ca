/* Follows the runs of a trace's latest launch until that ends, also through a loss of the file. */
#ifndef ANALYZER_WATCH_WATCHER_H
#define ANALYZER_WATCH_WATCHER_H

#include "analyzer/util/base.h"

typedef struct {
    char *path;
    bool jsonl, awaits_next;
    int64_t launch;           /* that `gstrace run` asks for, which then says when it is over; or 0 */
    const char *board_folder; /* or NULL */
} watch_request;

/* Gives the exit status. */
int watch(const watch_request *request);

#endif
