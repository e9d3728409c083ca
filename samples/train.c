/* A mixed-precision training loop with accumulation, clipping and a dynamic loss scale.
 * It is correct unless a flag asks for a mistake; --help lists them. */
#include "samples/network.h"

#include <stdio.h>
#include <stdlib.h>

static const double MAX_NORM = 1;

static settings run;
static gstrace_optimizer *optimizer;
static gstrace_scaler *scaler;

static void accumulate(int step)
{
    float weight = run.mistake == NOT_AVERAGED ? 1 : 1.0f / MICROBATCHES;
    for (int microbatch = 0; microbatch < MICROBATCHES; microbatch++) {
        if (run.mistake == ZERO_GRAD_MID_ACCUMULATION)
            gstrace_zero_grad(optimizer);

        batch data;
        load_batch(&run, step, &data);
        gstrace_tensor loss = network_forward(&data);

        float scale = gstrace_scaler_scale(scaler, 1);
        gstrace_begin_backward(optimizer, loss, scale, weight, GSTRACE_MEAN);
        network_backward(scale * weight);
        gstrace_end_backward();

        if (run.mistake == UNSCALE_MID_ACCUMULATION && microbatch == 0)
            gstrace_scaler_unscale(scaler, optimizer);
    }
}

static void unscale_and_clip(void)
{
    if (run.mistake == CLIP_BEFORE_UNSCALE) {
        gstrace_clip_norm(optimizer, MAX_NORM);
        gstrace_scaler_unscale(scaler, optimizer);
        return;
    }
    if (run.mistake != UNSCALE_MID_ACCUMULATION)
        gstrace_scaler_unscale(scaler, optimizer);
    if (run.mistake == DOUBLE_UNSCALE)
        gstrace_scaler_unscale(scaler, optimizer);
    gstrace_clip_norm(optimizer, MAX_NORM);
}

static void apply_gradients(float learning_rate)
{
    if (run.mistake == STEP_WITH_SCALED_GRADS) {
        gstrace_begin_step(optimizer, learning_rate, 1);
        network_update(learning_rate);
        gstrace_end_step(optimizer);
    } else {
        unscale_and_clip();
        if (gstrace_scaler_step(scaler, optimizer, learning_rate))
            network_update(learning_rate);
    }
    if (run.mistake != MISSING_UPDATE)
        gstrace_scaler_update(scaler);
}

int main(int argc, char **argv)
{
    run = read_settings(argc, argv);
    optimizer = gstrace_optimizer_new();
    gstrace_scaler_options options = gstrace_scaler_defaults();
    options.init_scale = 4096;
    scaler = gstrace_scaler_new(options);
    if (!optimizer || !scaler) {
        fprintf(stderr, "%s\n", gstrace_error());
        return EXIT_FAILURE;
    }
    network_start(optimizer);

    for (int step = 0; step < run.steps; step++) {
        accumulate(step);
        apply_gradients(learning_rate_at(&run, step));
        if (run.mistake != MISSING_ZERO_GRAD)
            gstrace_zero_grad(optimizer);
        if (is_logged(&run, step))
            printf("step %4d  loss %-11.5g scale %g\n", step, network_loss(), gstrace_scaler_get(scaler));
    }

    network_print_hash();
    gstrace_scaler_free(scaler);
    gstrace_optimizer_free(optimizer);
    return EXIT_SUCCESS;
}
