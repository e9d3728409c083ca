/* What the C and CUDA samples share: the network's shape, its data, and the command line. */
#ifndef SAMPLES_TASK_H
#define SAMPLES_TASK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A gated feed-forward network, out(gate(x) * up(x)), learns a quadratic function. */
enum { BATCH = 16, INPUTS = 8, HIDDEN = 32, OUTPUTS = 4, MICROBATCHES = 4 };

typedef enum {
    NO_MISTAKE,
    DEATH_SPIRAL,
    NAN_INPUT,
    CLIP_BEFORE_UNSCALE,
    ZERO_GRAD_MID_ACCUMULATION,
    UNSCALE_MID_ACCUMULATION,
    MISSING_ZERO_GRAD,
    NOT_AVERAGED,
    STEP_WITH_SCALED_GRADS,
    DOUBLE_UNSCALE,
    MISSING_UPDATE,
    MISTAKES
} mistake;

typedef struct {
    mistake mistake;
    int steps;
} settings;

/* Exits after --help or a wrong option. */
settings read_settings(int argc, char **argv);

typedef struct {
    float inputs[BATCH * INPUTS], targets[BATCH * OUTPUTS];
} batch;

/* The data are the same in every run. */
void load_batch(const settings *run, int step, batch *next);
void draw_weights(float *weights, int rows, int columns);

float learning_rate_at(const settings *run, int step);

bool is_logged(const settings *run, int step);
void print_hash(const float *weights, size_t count);

#ifdef __cplusplus
}
#endif

#endif
