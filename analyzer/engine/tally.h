/* Keeps the counts that a report's summary gives. tally.c also answers observer.h's questions about them. */
#ifndef ANALYZER_TALLY_H
#define ANALYZER_TALLY_H

#include "analyzer/engine/observer.h"

/* Whether its losses carried a scale. */
bool is_scaled(const tally *counts);

/* Whether the process went on with a training that had begun before it. */
bool was_resumed(const observer *of);

/* Whether a schedule has had the learning rate at 0, or all but 0, for more than the later half of the updates. */
bool was_mostly_idle(const tally *counts);

void tally_call(observer *of, const record *in, const gs_call *call);
void tally_update(observer *of, const record *update, double scale);
void tally_layers(observer *of, const record *update);
void tally_tick(observer *of, int optimizer, const scaler *scale, const tick *turn);

#endif
