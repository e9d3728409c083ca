#include "samples/task.h"

#include <getopt.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { DEFAULT_STEPS = 200, MOST_STEPS = 100000000, LOGGED_STEPS = 10, STEPS_PER_BAD_BATCH = 40, EXIT_USAGE = 2 };

static const float BASE_RATE = 0.01f;
static const float RATE_GROWTH = 1.05f; /* each step, in a warm-up that never ends */

static const struct {
    const char *flag, *meaning;
} mistakes[MISTAKES] = {
    [DEATH_SPIRAL] = {"death-spiral", "warm up without end, until an activation outgrows fp16"},
    [NAN_INPUT] = {"nan-input", "feed a missing value now and then"},
    [CLIP_BEFORE_UNSCALE] = {"clip-before-unscale", "clip gradients that still carry the scale"},
    [ZERO_GRAD_MID_ACCUMULATION] = {"zero-grad-mid-accumulation", "zero before every microbatch"},
    [UNSCALE_MID_ACCUMULATION] = {"unscale-mid-accumulation", "unscale after the first microbatch"},
    [MISSING_ZERO_GRAD] = {"missing-zero-grad", "never zero the gradients"},
    [NOT_AVERAGED] = {"not-averaged", "sum the microbatches' mean losses"},
    [STEP_WITH_SCALED_GRADS] = {"step-with-scaled-grads", "step without the scaler"},
    [DOUBLE_UNSCALE] = {"double-unscale", "divide by the scale twice"},
    [MISSING_UPDATE] = {"missing-update", "never update the scaler"},
};

static _Noreturn void explain_and_exit(const char *program, FILE *to, int status)
{
    fprintf(to, "Usage: %s [--steps N] [MISTAKE]\nTrains a small network in fp16, well or with one mistake:\n",
            program);
    for (int i = NO_MISTAKE + 1; i < MISTAKES; i++)
        fprintf(to, "  --%-28s%s\n", mistakes[i].flag, mistakes[i].meaning);
    fprintf(to, "Example: gstrace run -- %s --clip-before-unscale\n", program);
    exit(status);
}

static int steps_in(const char *text)
{
    char *end;
    long steps = strtol(text, &end, 10);
    return *end || steps < 1 || steps > MOST_STEPS ? 0 : (int)steps;
}

settings read_settings(int argc, char **argv)
{
    struct option options[MISTAKES + 2] = {
        {"steps", required_argument, NULL, 's'}, [MISTAKES] = {"help", no_argument, NULL, 'h'}};
    for (int i = NO_MISTAKE + 1; i < MISTAKES; i++)
        options[i] = (struct option){mistakes[i].flag, no_argument, NULL, i};

    settings run = {NO_MISTAKE, DEFAULT_STEPS};
    for (int found; (found = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        if (found == 'h')
            explain_and_exit(argv[0], stdout, EXIT_SUCCESS);
        if (found == 's')
            run.steps = steps_in(optarg);
        else if (found < MISTAKES && run.mistake == NO_MISTAKE)
            run.mistake = (mistake)found;
        else
            explain_and_exit(argv[0], stderr, EXIT_USAGE);
    }
    if (optind < argc || run.steps == 0)
        explain_and_exit(argv[0], stderr, EXIT_USAGE);
    return run;
}

/* Uniform in [-1, 1), from Knuth's 64-bit linear congruential generator. */
static float draw(void)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (float)(state >> 40) * 0x1p-23f - 1;
}

void load_batch(const settings *run, int step, batch *next)
{
    for (int row = 0; row < BATCH; row++) {
        float *x = &next->inputs[row * INPUTS];
        for (int i = 0; i < INPUTS; i++)
            x[i] = 2 * draw();
        for (int i = 0; i < OUTPUTS; i++)
            next->targets[row * OUTPUTS + i] = x[i] * x[i + OUTPUTS] + 0.1f * draw();
    }
    if (run->mistake == NAN_INPUT && (step + 1) % STEPS_PER_BAD_BATCH == 0)
        next->inputs[0] = NAN;
}

void draw_weights(float *weights, int rows, int columns)
{
    for (int i = 0; i < rows * columns; i++)
        weights[i] = draw() / sqrtf((float)columns);
}

float learning_rate_at(const settings *run, int step)
{
    return run->mistake == DEATH_SPIRAL ? BASE_RATE * powf(RATE_GROWTH, (float)step) : BASE_RATE;
}

bool is_logged(const settings *run, int step)
{
    return step % (1 + (run->steps - 1) / LOGGED_STEPS) == 0 || step == run->steps - 1;
}

/* FNV-1a. */
void print_hash(const float *weights, size_t count)
{
    uint64_t hash = 14695981039346656037u;
    const unsigned char *bytes = (const unsigned char *)weights;
    for (size_t i = 0; i < count * sizeof *weights; i++)
        hash = (hash ^ bytes[i]) * 1099511628211u;
    printf("weights %016" PRIx64 "\n", hash);
}
