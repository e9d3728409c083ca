/* A tiny trainer for tests to write loops around: fp16 layers "first" and "second", fp32 weights, plain SGD.
 * It computes on the host. Linked with on_cuda.c, it keeps what gstrace sees in device memory. */
#ifndef TOY_H
#define TOY_H

#include <gstrace.h>

enum { TOY_WIDTH = 4, TOY_WEIGHTS = TOY_WIDTH * TOY_WIDTH, TOY_LAYERS = 2 };

typedef struct {
    float weights[TOY_LAYERS][TOY_WEIGHTS], gradients[TOY_LAYERS][TOY_WEIGHTS];
    float input[TOY_WIDTH], target[TOY_WIDTH], loss, running_mean, momentum;
    uint16_t outputs[TOY_LAYERS][TOY_WIDTH], output_grads[TOY_LAYERS][TOY_WIDTH];
} toy_tensors;

typedef struct {
    /* Factors, all 1 at first, by which a test makes trouble in one place. */
    float input_gain, target_gain, loss_gain;
    float output_gains[TOY_LAYERS], output_grad_gains[TOY_LAYERS], weight_grad_gains[TOY_LAYERS];

    gstrace_optimizer *optimizer;
    toy_tensors at; /* change it between toy_fetch and toy_store */
    void *device_copy, *stream;
    uint32_t random;
} toy;

toy *toy_new(void);
void toy_free(toy *net);

/* On a new batch. Gives the loss. */
gstrace_tensor toy_forward(toy *net);

/* Adds the gradients of `factor` times the loss. */
void toy_backward(toy *net, float factor);

void toy_update(toy *net, float learning_rate);

/* By hand: each gradient is multiplied and then cut at the bound. */
void toy_edit(toy *net, float factor, float bound);
void toy_memset(toy *net);

/* Of one layer's gradient, or for -1 of both. */
double toy_norm(toy *net, int layer);
double toy_output_peak(const toy *net, int layer);

/* Prints each weight's bits. */
void toy_print_weights(toy *net);

/* on_host.c or on_cuda.c */

void toy_place(toy *net);
gstrace_tensor toy_tensor(const toy *net, const void *part, gstrace_dtype dtype, size_t count);
void toy_fetch(toy *net);

/* On a device, this launches a kernel of that name, if any, as though it had done the computing. */
void toy_store(toy *net, const char *kernel);

#endif
