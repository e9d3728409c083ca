/* The network on the host, with its marks. */
#include "samples/network.h"

#include "kernels/half.h"

typedef uint16_t half;
#define to_half gs_f16_from_float
#define to_float gs_f16_to_float
#define ELEMENT static inline
#include "samples/elements.h"

#define HALVES(array) gstrace_host(array, GSTRACE_F16, sizeof(array) / sizeof(half))

static network net;

static gstrace_tensor part_of(const float *all, linear layer)
{
    return gstrace_host(all + layer.at, GSTRACE_F32, layer.rows * layer.columns);
}

static void add_layer(gstrace_optimizer *optimizer, linear layer)
{
    draw_weights(net.weights + layer.at, layer.rows, layer.columns);
    gstrace_add_parameter(optimizer, layer.name, "weight", part_of(net.weights, layer), part_of(net.gradients, layer));
    gstrace_add_state(optimizer, layer.name, "weight.mean", part_of(net.means, layer));
    gstrace_add_state(optimizer, layer.name, "weight.square", part_of(net.squares, layer));
}

void network_start(gstrace_optimizer *optimizer)
{
    add_layer(optimizer, GATE);
    add_layer(optimizer, UP);
    add_layer(optimizer, OUT);
}

static void apply(linear layer, const half *input, half *output)
{
    for (int i = 0; i < BATCH * layer.rows; i++)
        output[i] = linear_output(&net, layer, input, i);
}

static void multiply(const half *a, const half *b, half *product)
{
    for (int i = 0; i < BATCH * HIDDEN; i++)
        product[i] = times(a[i], b[i]);
}

gstrace_tensor network_forward(const batch *data)
{
    net.data = *data;
    gstrace_mark_input("inputs", gstrace_host(data->inputs, GSTRACE_F32, BATCH * INPUTS));
    gstrace_mark_input("targets", gstrace_host(data->targets, GSTRACE_F32, BATCH * OUTPUTS));
    for (int i = 0; i < BATCH * INPUTS; i++)
        net.x[i] = to_half(data->inputs[i]);

    apply(GATE, net.x, net.gate);
    gstrace_mark_output("gate", HALVES(net.gate));
    apply(UP, net.x, net.up);
    gstrace_mark_output("up", HALVES(net.up));
    multiply(net.gate, net.up, net.product);
    gstrace_mark_output("product", HALVES(net.product));
    apply(OUT, net.product, net.out);
    gstrace_mark_output("out", HALVES(net.out));

    net.loss = mean_loss(&net);
    return gstrace_host(&net.loss, GSTRACE_F32, 1);
}

static void add_weight_grads(linear layer, const half *input, const half *output_grad)
{
    for (int i = 0; i < layer.rows * layer.columns; i++)
        add_weight_grad(&net, layer, input, output_grad, i);
}

void network_backward(float factor)
{
    for (int i = 0; i < BATCH * OUTPUTS; i++)
        net.out_grad[i] = loss_grad(&net, factor, i);
    gstrace_mark_output_grad("out", HALVES(net.out_grad));
    for (int i = 0; i < BATCH * HIDDEN; i++)
        net.product_grad[i] = linear_input_grad(&net, OUT, net.out_grad, i);
    gstrace_mark_output_grad("product", HALVES(net.product_grad));
    multiply(net.product_grad, net.gate, net.up_grad);
    gstrace_mark_output_grad("up", HALVES(net.up_grad));
    multiply(net.product_grad, net.up, net.gate_grad);
    gstrace_mark_output_grad("gate", HALVES(net.gate_grad));

    add_weight_grads(OUT, net.product, net.out_grad);
    add_weight_grads(UP, net.x, net.up_grad);
    add_weight_grads(GATE, net.x, net.gate_grad);
}

void network_update(float learning_rate)
{
    static int steps;
    steps++;
    for (int i = 0; i < WEIGHTS; i++)
        adam_update(&net, learning_rate, steps, i);
}

float network_loss(void)
{
    return net.loss;
}

void network_print_hash(void)
{
    print_hash(net.weights, WEIGHTS);
}
