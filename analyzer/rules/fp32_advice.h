/* The fix for a layer that fails in fp16, with code that runs it in fp32. */
#ifndef ANALYZER_FP32_ADVICE_H
#define ANALYZER_FP32_ADVICE_H

#include "analyzer/engine/observer.h"

/* For the finding's layer and its siblings in other blocks. A value past 65,504 overflows again wherever it is cast
 * back, so the code also takes in the layers that it passes through until one normalises it. The same goes
 * for `earlier`, a layer that overflowed before it, unless that is NULL. */
void advise_fp32(description *out, const finding *found, const layer *earlier);

/* For the layer of the finding's origin and its siblings alone. Where that cannot be done, adds nothing: false. */
bool advise_one_layer_in_fp32(description *out, const finding *found);

#endif
