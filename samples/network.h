/* The samples' network: fp16 activations and gradients, fp32 master weights, and Adam.
 * network.c computes it on the host and network.cu on a CUDA device. Each marks its own tensors. */
#ifndef SAMPLES_NETWORK_H
#define SAMPLES_NETWORK_H

#include "samples/task.h"

#include <gstrace.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Draws the weights and adds them to the optimizer. Exits, saying why, if the network cannot run here. */
void network_start(gstrace_optimizer *optimizer);

/* Gives the mean loss, where it was computed. */
gstrace_tensor network_forward(const batch *data);

/* Adds the gradients of `factor` times that loss to the parameters'. */
void network_backward(float factor);

void network_update(float learning_rate);

/* On a device, these two wait. */
float network_loss(void);
void network_print_hash(void);

#ifdef __cplusplus
}
#endif

#endif
