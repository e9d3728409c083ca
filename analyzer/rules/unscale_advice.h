/* Where to put an unscale, for the rules about what is done to gradients before it. */
#ifndef ANALYZER_UNSCALE_ADVICE_H
#define ANALYZER_UNSCALE_ADVICE_H

#include "analyzer/engine/observer.h"

/* "Call scaler.unscale_(optimizer) before line 24." For an edit in a loop over parameters, the line is the loop's. */
void advise_unscale_first(description *out, const finding *found, const char *verb, const char *unscale);

#endif
