#include "tests/c_api/toy.h"

#include "kernels/half.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static const char *const NAMES[TOY_LAYERS] = {"first", "second"};
static const char *const KERNELS[TOY_LAYERS] = {"first_forward", "second_forward"};

/* From 0.25 to 0.5 in size, so that no product vanishes or overflows by chance. */
static float draw(toy *net)
{
    net->random = net->random * 1664525 + 1013904223;
    return (0.25f + (float)(net->random >> 16 & 0x7fff) * 0x1p-17f) * (net->random >> 31 ? -1.0f : 1.0f);
}

static gstrace_tensor floats(const toy *net, const float *part, size_t count)
{
    return toy_tensor(net, part, GSTRACE_F32, count);
}

toy *toy_new(void)
{
    toy *net = malloc(sizeof *net);
    *net = (toy){1, 1, 1, {1, 1}, {1, 1}, {1, 1}, .optimizer = gstrace_optimizer_new(), .random = 1};
    toy_place(net);
    for (int layer = 0; layer < TOY_LAYERS; layer++) {
        for (int i = 0; i < TOY_WEIGHTS; i++)
            net->at.weights[layer][i] = draw(net);
        gstrace_add_parameter(net->optimizer, NAMES[layer], "weight", floats(net, net->at.weights[layer], TOY_WEIGHTS),
                              floats(net, net->at.gradients[layer], TOY_WEIGHTS));
    }
    gstrace_add_buffer(net->optimizer, "first", "running_mean", floats(net, &net->at.running_mean, 1));
    gstrace_add_state(net->optimizer, "second", "weight.momentum", floats(net, &net->at.momentum, 1));
    toy_store(net, NULL);
    return net;
}

void toy_free(toy *net)
{
    gstrace_optimizer_free(net->optimizer);
    free(net);
}

static float input_of(const toy *net, int layer, int i)
{
    return layer ? gs_f16_to_float(net->at.outputs[layer - 1][i]) : net->at.input[i];
}

static float error_at(const toy *net, int i)
{
    return input_of(net, TOY_LAYERS, i) - net->at.target[i];
}

static void apply_layer(toy *net, int layer)
{
    for (int row = 0; row < TOY_WIDTH; row++) {
        float sum = 0;
        for (int i = 0; i < TOY_WIDTH; i++)
            sum += net->at.weights[layer][row * TOY_WIDTH + i] * input_of(net, layer, i);
        net->at.outputs[layer][row] = gs_f16_from_float(sum * net->output_gains[layer]);
    }
    toy_store(net, KERNELS[layer]);
    toy_store(net, "add_bias");
    gstrace_mark_output(NAMES[layer], toy_tensor(net, net->at.outputs[layer], GSTRACE_F16, TOY_WIDTH));
}

gstrace_tensor toy_forward(toy *net)
{
    toy_fetch(net);
    for (int i = 0; i < TOY_WIDTH; i++) {
        net->at.input[i] = draw(net) * net->input_gain;
        net->at.target[i] = draw(net) * net->target_gain;
    }
    toy_store(net, "load_batch");
    gstrace_mark_input("input", floats(net, net->at.input, TOY_WIDTH));
    gstrace_mark_input("target", floats(net, net->at.target, TOY_WIDTH));
    for (int layer = 0; layer < TOY_LAYERS; layer++)
        apply_layer(net, layer);
    net->at.loss = 0;
    for (int i = 0; i < TOY_WIDTH; i++)
        net->at.loss += net->loss_gain * error_at(net, i) * error_at(net, i) / TOY_WIDTH;
    toy_store(net, "loss");
    return floats(net, &net->at.loss, 1);
}

static float output_grad_of(const toy *net, int layer, int i, float factor)
{
    if (layer == TOY_LAYERS - 1)
        return factor * net->loss_gain * 2 * error_at(net, i) / TOY_WIDTH;
    float sum = 0;
    for (int row = 0; row < TOY_WIDTH; row++)
        sum += net->at.weights[layer + 1][row * TOY_WIDTH + i] * gs_f16_to_float(net->at.output_grads[layer + 1][row]);
    return sum;
}

void toy_backward(toy *net, float factor)
{
    toy_fetch(net);
    for (int layer = TOY_LAYERS - 1; layer >= 0; layer--) {
        uint16_t *grad = net->at.output_grads[layer];
        for (int i = 0; i < TOY_WIDTH; i++)
            grad[i] = gs_f16_from_float(output_grad_of(net, layer, i, factor) * net->output_grad_gains[layer]);
        toy_store(net, "pass_back");
        gstrace_mark_output_grad(NAMES[layer], toy_tensor(net, grad, GSTRACE_F16, TOY_WIDTH));
    }
    for (int layer = 0; layer < TOY_LAYERS; layer++) {
        for (int i = 0; i < TOY_WEIGHTS; i++) {
            float product = gs_f16_to_float(net->at.output_grads[layer][i / TOY_WIDTH]) *
                            input_of(net, layer, i % TOY_WIDTH) * net->weight_grad_gains[layer];
            net->at.gradients[layer][i] += gs_f16_to_float(gs_f16_from_float(product));
        }
    }
    toy_store(net, "weight_grads");
}

void toy_update(toy *net, float learning_rate)
{
    toy_fetch(net);
    for (int layer = 0; layer < TOY_LAYERS; layer++) {
        for (int i = 0; i < TOY_WEIGHTS; i++)
            net->at.weights[layer][i] -= learning_rate * net->at.gradients[layer][i];
    }
    toy_store(net, "update");
}

void toy_edit(toy *net, float factor, float bound)
{
    toy_fetch(net);
    for (int layer = 0; layer < TOY_LAYERS; layer++) {
        for (float *each = net->at.gradients[layer]; each < net->at.gradients[layer] + TOY_WEIGHTS; each++)
            *each = fabsf(*each * factor) > bound ? copysignf(bound, *each) : *each * factor;
    }
    toy_store(net, "edit");
}

void toy_memset(toy *net)
{
    toy_fetch(net);
    memset(net->at.gradients, 0, sizeof net->at.gradients);
    toy_store(net, NULL);
}

double toy_norm(toy *net, int layer)
{
    toy_fetch(net);
    double squares = 0;
    for (int each = 0; each < TOY_LAYERS; each++) {
        for (int i = 0; i < TOY_WEIGHTS && (layer < 0 || each == layer); i++)
            squares += (double)net->at.gradients[each][i] * net->at.gradients[each][i];
    }
    return sqrt(squares);
}

double toy_output_peak(const toy *net, int layer)
{
    double peak = 0;
    for (int i = 0; i < TOY_WIDTH; i++)
        peak = fmax(peak, fabsf(gs_f16_to_float(net->at.outputs[layer][i])));
    return peak;
}

void toy_print_weights(toy *net)
{
    toy_fetch(net);
    for (int layer = 0; layer < TOY_LAYERS; layer++) {
        for (int i = 0; i < TOY_WEIGHTS; i++)
            printf("%08x", (unsigned)gs_float_bits(net->at.weights[layer][i]));
    }
    puts("");
}
