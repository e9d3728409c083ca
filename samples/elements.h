/* The network's arithmetic, one element at a time, for the host's loops and the device's threads alike.
 * As on tensor cores, operands are fp16, sums are fp32, and each result is rounded to fp16: so it can overflow.
 * The including file defines `half`, `to_half`, `to_float` and ELEMENT. */
#ifndef SAMPLES_ELEMENTS_H
#define SAMPLES_ELEMENTS_H

#include "samples/task.h"

#include <math.h>

/* All the weights lie in one array, and so do their gradients and moments. */
enum {
    GATE_AT = 0,
    UP_AT = GATE_AT + HIDDEN * INPUTS,
    OUT_AT = UP_AT + HIDDEN * INPUTS,
    WEIGHTS = OUT_AT + OUTPUTS * HIDDEN
};

typedef struct {
    float weights[WEIGHTS], gradients[WEIGHTS], means[WEIGHTS], squares[WEIGHTS];
    batch data;
    half x[BATCH * INPUTS], gate[BATCH * HIDDEN], up[BATCH * HIDDEN], product[BATCH * HIDDEN], out[BATCH * OUTPUTS];
    half gate_grad[BATCH * HIDDEN], up_grad[BATCH * HIDDEN], product_grad[BATCH * HIDDEN], out_grad[BATCH * OUTPUTS];
    float loss;
} network;

typedef struct {
    const char *name;
    int at, rows, columns;
} linear;

static const linear GATE = {"gate", GATE_AT, HIDDEN, INPUTS}, UP = {"up", UP_AT, HIDDEN, INPUTS},
                    OUT = {"out", OUT_AT, OUTPUTS, HIDDEN};

ELEMENT float rounded(float value)
{
    return to_float(to_half(value));
}

ELEMENT half linear_output(const network *net, linear layer, const half *input, int i)
{
    const float *weights = &net->weights[layer.at + i % layer.rows * layer.columns];
    float sum = 0;
    for (int k = 0; k < layer.columns; k++)
        sum += rounded(weights[k]) * to_float(input[i / layer.rows * layer.columns + k]);
    return to_half(sum);
}

ELEMENT half linear_input_grad(const network *net, linear layer, const half *output_grad, int i)
{
    const float *weights = &net->weights[layer.at + i % layer.columns];
    float sum = 0;
    for (int k = 0; k < layer.rows; k++)
        sum += rounded(weights[k * layer.columns]) * to_float(output_grad[i / layer.columns * layer.rows + k]);
    return to_half(sum);
}

ELEMENT void add_weight_grad(network *net, linear layer, const half *input, const half *output_grad, int i)
{
    float sum = 0;
    for (int row = 0; row < BATCH; row++)
        sum += to_float(output_grad[row * layer.rows + i / layer.columns]) *
               to_float(input[row * layer.columns + i % layer.columns]);
    net->gradients[layer.at + i] += rounded(sum);
}

ELEMENT half times(half a, half b)
{
    return to_half(to_float(a) * to_float(b));
}

ELEMENT float error_at(const network *net, int i)
{
    return to_float(net->out[i]) - net->data.targets[i];
}

/* The pseudo-Huber loss is this, less 1: quadratic for a small error and linear for a large one. */
ELEMENT float smooth_size(float error)
{
    return sqrtf(1 + error * error);
}

ELEMENT float mean_loss(const network *net)
{
    float sum = 0;
    for (int i = 0; i < BATCH * OUTPUTS; i++)
        sum += smooth_size(error_at(net, i)) - 1;
    return sum / (BATCH * OUTPUTS);
}

ELEMENT half loss_grad(const network *net, float factor, int i)
{
    float error = error_at(net, i), slope = error / smooth_size(error);
    return to_half(factor * slope / (BATCH * OUTPUTS));
}

/* `step` counts from 1. */
ELEMENT void adam_update(network *net, float learning_rate, int step, int i)
{
    const float beta1 = 0.9f, beta2 = 0.999f, epsilon = 1e-8f, gradient = net->gradients[i];
    net->means[i] = beta1 * net->means[i] + (1 - beta1) * gradient;
    net->squares[i] = beta2 * net->squares[i] + (1 - beta2) * gradient * gradient;
    float mean = net->means[i] / (1 - powf(beta1, (float)step));
    float square = net->squares[i] / (1 - powf(beta2, (float)step));
    net->weights[i] -= learning_rate * mean / (sqrtf(square) + epsilon);
}

#endif
