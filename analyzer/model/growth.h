/* How each large fp16 activation's peak has moved over the run, in fixed memory per tensor. */
#ifndef ANALYZER_GROWTH_H
#define ANALYZER_GROWTH_H

#include "analyzer/trace/trace.h"
#include "analyzer/util/series.h"
#include "schemas/fp16.h"

/* Of a layer's scaled output gradient. Below it the weights' gradients were 13% or more off; above it, at most 6.5%. */
#define LEAST_SOUND_PEAK 0x1p-18

enum { RECENT_PEAKS = 16 };

typedef struct {
    const tensor *tensor;
    series whole;
    point recent[RECENT_PEAKS]; /* oldest first */
    int recent_count;
    double first_rate, last_rate; /* the learning rate at the first and the last peak, or NaN */
} peak_history;

typedef struct {
    LIST(peak_history *) by_tensor;
} growth;

void growth_add(growth *model, const record *update);
void growth_free(growth *model);

/* NULL if that output has never been large. */
const peak_history *growth_of_tensor(const growth *model, const tensor *output);
const peak_history *growth_of_layer(const growth *model, const layer *owner);

/* Whether the learning rate rose clearly while the output was large. */
bool growth_follows_rate(const peak_history *history);

/* Up to `most` points that tell the story, oldest first: the last peak, and earlier ones well below it. */
int growth_story(const peak_history *history, point *story, int most);

#endif
