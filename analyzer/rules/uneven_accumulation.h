/* The rule about discarded passes is the one that can tell an epoch's leftover, and hands it to this one. */
#ifndef ANALYZER_UNEVEN_ACCUMULATION_H
#define ANALYZER_UNEVEN_ACCUMULATION_H

#include "analyzer/engine/rule.h"

void uneven_raise_leftover(const context *now, const gs_call *zero, int microbatches, int full);

#endif
