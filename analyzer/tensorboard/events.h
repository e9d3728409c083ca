/* Encodes TensorBoard's Event messages, each framed as a record of an event file. */
#ifndef ANALYZER_TENSORBOARD_EVENTS_H
#define ANALYZER_TENSORBOARD_EVENTS_H

#include "analyzer/util/tfrecord.h"

typedef struct {
    double wall_time; /* Unix seconds */
    int64_t step;
} event_time;

/* Starts as {0}. Values gather in it until they are ended as one event. */
typedef struct {
    byte_list records; /* for the caller to write out and empty */
    byte_list summary, message;
} event_encoder;

/* A file's first record. */
void events_begin(event_encoder *to, double wall_time);

void events_add_scalar(event_encoder *to, const char *tag, double value);
void events_add_text(event_encoder *to, const char *tag, const char *markdown);
void events_end_summary(event_encoder *to, event_time when);

void events_free(event_encoder *unused);

#endif
