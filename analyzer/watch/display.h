/* What `watch` says: each finding once, a status line, and the verdict. */
#ifndef ANALYZER_WATCH_DISPLAY_H
#define ANALYZER_WATCH_DISPLAY_H

#include "analyzer/watch/followed.h"

/* Starts with `jsonl` set. */
typedef struct {
    bool jsonl;
    bool saw_error, status_on_screen;
    int64_t status_steps, next_status_ms;
} display;

/* The findings that have not been told yet. They go to the run's board too. */
void announce(display *self, followed *run, bool at_the_end);

void show_status(display *self, const followed *run);
void clear_status(display *self);

/* Finishes the analysis. */
void conclude(display *self, followed *run);

#endif
