/* Keeps the counts that a report's summary gives. tally.c also answers observer.h's questions about them. */
#ifndef ANALYZER_TALLY_H
#define ANALYZER_TALLY_H

#include "analyzer/engine/observer.h"

/* Whether its losses carried a scale. */
bool is_scaled(const tally *counts);

void tally_call(observer *of, const gs_call *call);
void tally_update(observer *of, const record *update);
void tally_layers(observer *of, const record *update);
void tally_tick(observer *of, const scaler *scale, const tick *turn);

#endif
