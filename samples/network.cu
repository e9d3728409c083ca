/* The network on a CUDA device, with its marks. Each mark follows its kernel's launch, on the same stream. */
#include "samples/network.h"

#include <cuda_fp16.h>
#include <stdio.h>
#include <stdlib.h>

#define to_half __float2half
#define to_float __half2float
#define ELEMENT static __device__
#include "samples/elements.h"

#define HALVES(array) gstrace_cuda(array, GSTRACE_F16, sizeof(array) / sizeof(half), stream)

/* Every array here is small enough for one block, with a thread for each element. */
#define LAUNCH(kernel, threads, ...) (kernel<<<1, threads, 0, stream>>>(__VA_ARGS__), check(cudaGetLastError()))

enum { EXIT_NO_GPU = 77 }; /* what test drivers take for "skipped" */

static network *net; /* in device memory */
static cudaStream_t stream;

__global__ void cast_inputs(network *on)
{
    on->x[threadIdx.x] = to_half(on->data.inputs[threadIdx.x]);
}

__global__ void apply(const network *on, linear layer, const half *input, half *output)
{
    output[threadIdx.x] = linear_output(on, layer, input, threadIdx.x);
}

__global__ void multiply(const half *a, const half *b, half *product)
{
    product[threadIdx.x] = times(a[threadIdx.x], b[threadIdx.x]);
}

__global__ void compute_loss(network *on)
{
    on->loss = mean_loss(on);
}

__global__ void start_backward(network *on, float factor)
{
    on->out_grad[threadIdx.x] = loss_grad(on, factor, threadIdx.x);
}

__global__ void pass_back(const network *on, linear layer, const half *output_grad, half *input_grad)
{
    input_grad[threadIdx.x] = linear_input_grad(on, layer, output_grad, threadIdx.x);
}

__global__ void add_weight_grads(network *on, linear layer, const half *input, const half *output_grad)
{
    add_weight_grad(on, layer, input, output_grad, threadIdx.x);
}

__global__ void update(network *on, float learning_rate, int step)
{
    adam_update(on, learning_rate, step, threadIdx.x);
}

static void check(cudaError_t error)
{
    if (error != cudaSuccess) {
        fprintf(stderr, "CUDA failed: %s\n", cudaGetErrorString(error));
        exit(EXIT_FAILURE);
    }
}

static void copy(void *to, const void *from, size_t bytes)
{
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream));
    check(cudaStreamSynchronize(stream));
}

static gstrace_tensor floats(const float *data, size_t count)
{
    return gstrace_cuda(data, GSTRACE_F32, count, stream);
}

static void add_layer(gstrace_optimizer *optimizer, linear layer)
{
    float drawn[WEIGHTS];
    size_t count = layer.rows * layer.columns;
    draw_weights(drawn, layer.rows, layer.columns);
    copy(net->weights + layer.at, drawn, count * sizeof(float));
    gstrace_add_parameter(optimizer, layer.name, "weight", floats(net->weights + layer.at, count),
                          floats(net->gradients + layer.at, count));
    gstrace_add_state(optimizer, layer.name, "weight.mean", floats(net->means + layer.at, count));
    gstrace_add_state(optimizer, layer.name, "weight.square", floats(net->squares + layer.at, count));
}

void network_start(gstrace_optimizer *optimizer)
{
    int devices;
    cudaError_t error = cudaGetDeviceCount(&devices);
    if (error != cudaSuccess) {
        fprintf(stderr, "No GPU can be used (%s). The sample `train` is the same on the host.\n",
                cudaGetErrorString(error));
        exit(EXIT_NO_GPU);
    }
    check(cudaStreamCreate(&stream));
    check(cudaMalloc(&net, sizeof *net));
    check(cudaMemsetAsync(net, 0, sizeof *net, stream));
    add_layer(optimizer, GATE);
    add_layer(optimizer, UP);
    add_layer(optimizer, OUT);
}

gstrace_tensor network_forward(const batch *data)
{
    check(cudaMemcpyAsync(&net->data, data, sizeof *data, cudaMemcpyHostToDevice, stream));
    gstrace_mark_input("inputs", floats(net->data.inputs, BATCH * INPUTS));
    gstrace_mark_input("targets", floats(net->data.targets, BATCH * OUTPUTS));
    LAUNCH(cast_inputs, BATCH * INPUTS, net);

    LAUNCH(apply, BATCH * HIDDEN, net, GATE, net->x, net->gate);
    gstrace_mark_output("gate", HALVES(net->gate));
    LAUNCH(apply, BATCH * HIDDEN, net, UP, net->x, net->up);
    gstrace_mark_output("up", HALVES(net->up));
    LAUNCH(multiply, BATCH * HIDDEN, net->gate, net->up, net->product);
    gstrace_mark_output("product", HALVES(net->product));
    LAUNCH(apply, BATCH * OUTPUTS, net, OUT, net->product, net->out);
    gstrace_mark_output("out", HALVES(net->out));

    LAUNCH(compute_loss, 1, net);
    return floats(&net->loss, 1);
}

void network_backward(float factor)
{
    LAUNCH(start_backward, BATCH * OUTPUTS, net, factor);
    gstrace_mark_output_grad("out", HALVES(net->out_grad));
    LAUNCH(pass_back, BATCH * HIDDEN, net, OUT, net->out_grad, net->product_grad);
    gstrace_mark_output_grad("product", HALVES(net->product_grad));
    LAUNCH(multiply, BATCH * HIDDEN, net->product_grad, net->gate, net->up_grad);
    gstrace_mark_output_grad("up", HALVES(net->up_grad));
    LAUNCH(multiply, BATCH * HIDDEN, net->product_grad, net->up, net->gate_grad);
    gstrace_mark_output_grad("gate", HALVES(net->gate_grad));

    LAUNCH(add_weight_grads, OUTPUTS * HIDDEN, net, OUT, net->product, net->out_grad);
    LAUNCH(add_weight_grads, HIDDEN * INPUTS, net, UP, net->x, net->up_grad);
    LAUNCH(add_weight_grads, HIDDEN * INPUTS, net, GATE, net->x, net->gate_grad);
}

void network_update(float learning_rate)
{
    static int steps;
    LAUNCH(update, WEIGHTS, net, learning_rate, ++steps);
}

float network_loss(void)
{
    float loss;
    copy(&loss, &net->loss, sizeof loss);
    return loss;
}

void network_print_hash(void)
{
    float weights[WEIGHTS];
    copy(weights, net->weights, sizeof weights);
    print_hash(weights, WEIGHTS);
}
