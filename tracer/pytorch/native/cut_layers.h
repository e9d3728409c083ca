/* Tells a trainable layer that is cut off from its gradient from one whose output is not used.
 *
 * If an optimizer's first step finds parameters without a gradient, the ops up to its second are followed, to see
 * whether those parameters have a part in a loss all the same. */
#ifndef GS_CUT_LAYERS_H
#define GS_CUT_LAYERS_H

#include "tracer/pytorch/native/bridge.h"

void cut_layers_see_loss(PyObject *loss);
void cut_layers_see_step(int slot);

/* At the end of a run. */
void cut_layers_forget(void);

#endif
