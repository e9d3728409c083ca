/* A log may hold several trainings, one after the other: fresh starts, and resumes from a checkpoint. */
#ifndef ANALYZER_IMPORT_TRAININGS_H
#define ANALYZER_IMPORT_TRAININGS_H

#include "analyzer/import/log.h"

typedef struct {
    const event *first, *end;
    int64_t start_count; /* the updates that were done before it, by the log's own count */
} training;

/* The one that begins at `first`, which is before `end`. Only the skips of that scaler are looked at. */
training training_at(const event *first, const event *end, int scaler);

#endif
