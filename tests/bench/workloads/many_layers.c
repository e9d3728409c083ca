/* A loop with many tiny layers and no arithmetic, to measure the trace and the tracer's memory.
 * Usage: many_layers LAYERS STEPS [spiral]. Prints its peak memory in kB. */
#include <gstrace.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

enum { MOST_LAYERS = 1000, WIDTH = 4, NAME_SIZE = 32 };

static float activations[MOST_LAYERS][WIDTH], weights[MOST_LAYERS][WIDTH], gradients[MOST_LAYERS][WIDTH];
static char names[MOST_LAYERS][NAME_SIZE];

static gstrace_tensor vector(const float *values)
{
    return gstrace_host(values, GSTRACE_F32, WIDTH);
}

static float noise(void)
{
    static uint32_t state = 1;
    state = state * 1664525 + 1013904223;
    return 0.5f + (float)(state >> 8) / (1 << 24);
}

static void train_step(gstrace_scaler *scaler, gstrace_optimizer *optimizer, long layers, bool overflows)
{
    gstrace_zero_grad(optimizer);
    for (long i = 0; i < layers; i++) {
        activations[i][0] = overflows ? INFINITY : noise();
        gstrace_mark_output(names[i], vector(activations[i]));
    }
    float loss = activations[0][0], scale = gstrace_scaler_scale(scaler, 1);
    gstrace_begin_backward(optimizer, gstrace_host(&loss, GSTRACE_F32, 1), scale, 1, GSTRACE_MEAN);
    for (long i = layers; i-- > 0;) {
        float scaled = activations[i][0] * scale;
        gradients[i][0] = scaled > 65504 ? INFINITY : scaled; /* as in fp16 */
        gstrace_mark_output_grad(names[i], vector(gradients[i]));
    }
    gstrace_end_backward();
    gstrace_scaler_unscale(scaler, optimizer);
    gstrace_clip_norm(optimizer, 1);
    gstrace_scaler_step(scaler, optimizer, 1e-3);
    gstrace_scaler_update(scaler);
}

int main(int argc, char **argv)
{
    long layers = argc > 2 ? strtol(argv[1], NULL, 10) : 0, steps = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
    if (layers < 1 || layers > MOST_LAYERS)
        return 2;
    gstrace_optimizer *optimizer = gstrace_optimizer_new();
    gstrace_scaler *scaler = gstrace_scaler_new(gstrace_scaler_defaults());
    for (long i = 0; i < layers; i++) {
        snprintf(names[i], NAME_SIZE, "blocks.%d.linear", (int)i);
        gstrace_add_parameter(optimizer, names[i], "weight", vector(weights[i]), vector(gradients[i]));
    }
    for (long step = 0; step < steps; step++)
        train_step(scaler, optimizer, layers, argc > 3 && step > 10);

    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("%ld\n", usage.ru_maxrss);
    fflush(stdout);
    gstrace_scaler_free(scaler);
    gstrace_optimizer_free(optimizer);
    return 0;
}
