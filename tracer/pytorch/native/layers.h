/* Hooks Module.__call__: reports each module's inputs and outputs, and turns op-level watching on and off
 * as the forward pass enters and leaves the places that the plan has armed. */
#ifndef GS_LAYERS_H
#define GS_LAYERS_H

#include "tracer/pytorch/native/bridge.h"

void layers_install(PyObject *module_call);

/* Before a call of the training loop. `forward_follows` if code after it may compute the next loss. */
void layers_pause(bool forward_follows);

/* Probes wait until the process shows signs of training, so that a data loader's modules cost nothing. */
void layers_enable(bool on);

/* The last module with weights that ran, by which the losses of different tasks are told apart. */
int layers_head(void);

/* Whether the script has put this module in evaluation mode, while the head is in training mode. */
bool layers_is_set_aside(int module);

/* Autograd's next sequence number when the last outermost module returned. */
long long layers_sequence_at_exit(void);

extern PyMethodDef layers_functions[];

#endif
