#include "analyzer/engine/observer.h"
#include "analyzer/rules/causes.h"

#include <stdlib.h>
#include <string.h>

enum {
    WINDOW = 9, /* samples; a layer behind a zero-initialised one starts tiny and recovers within a few */
    LEAST_SAMPLES = 3,
    REPORTED_LAYERS = 3 /* the worst; underflow spreads to every layer before it */
};

typedef struct {
    double peaks[WINDOW];
    int64_t samples;
    double median;
    bool checked, trains;
    finding *raised;
} history;

typedef struct {
    LIST(history) by_tensor;
    int reported;
} state;

typedef struct {
    double median, scale;
    int64_t layers;
} evidence;

/* The smallest peak among the gradients of the layer's weights; inf if it has none that is trained. */
static double least_weight_gradient(const record *update, const layer *owner)
{
    double least = INFINITY;
    for (size_t i = 0; i < update->layer_row_count; i++) {
        if (update->layer_rows[i].tensor->role == ROLE_GRADIENT && update->layer_rows[i].tensor->layer == owner)
            least = fmin(least, update->layer_rows[i].peak);
    }
    return least;
}

/* A layer that gives fp32 may compute in fp16, as when an fp32 bias follows a product. Its output's gradient then
 * counts as too small only once a weight gets nothing of it. */
static double peak_in_fp16(const record *update, const layer_row *row)
{
    bool counts =
        row->tensor->is_fp16 || row->peak >= LEAST_SOUND_PEAK || least_weight_gradient(update, row->tensor->layer) == 0;
    return counts ? row->peak : LEAST_SOUND_PEAK;
}

/* NULL unless the row is evidence. Zeros are structural unless the loss itself is too small for fp16. */
static history *add_sample(const context *now, state *own, const layer_row *row)
{
    const record *update = now->record;
    bool loss_vanishes = update->loss != 0 && fabs(update->loss * update->scale) < LEAST_SOUND_PEAK;
    bool may_be_in_fp16 = row->tensor->is_fp16 || (now->loop->seen_fp16 && row->peak > 0);
    if (row->tensor->role != ROLE_OUTPUT_GRAD || !may_be_in_fp16 || !row->tensor->layer ||
        !(row->peak > 0 || (row->peak == 0 && loss_vanishes)))
        return NULL;
    LIST_RESERVE(own->by_tensor, (size_t)row->tensor->index + 1);
    history *of = &own->by_tensor.items[row->tensor->index];
    of->peaks[of->samples++ % WINDOW] = peak_in_fp16(update, row);
    size_t count = of->samples < WINDOW ? (size_t)of->samples : WINDOW, low = 0;
    for (size_t i = 0; i < count; i++)
        low += of->peaks[i] < LEAST_SOUND_PEAK;
    bool is_starting = of->samples < WINDOW && row->peak > 2 * of->peaks[0];
    if (of->samples < LEAST_SAMPLES || is_starting || 2 * low <= count) {
        if (of->raised && of->raised->tentative) {
            of->raised->withdrawn = true;
            of->raised = NULL;
            own->reported--;
        }
        return NULL;
    }
    double sorted[WINDOW];
    memcpy(sorted, of->peaks, sizeof sorted);
    of->median = median_of(sorted, count);
    of->trains = of->checked ? of->trains : isfinite(least_weight_gradient(update, row->tensor->layer));
    of->checked = true;
    return of->trains ? of : NULL;
}

static void raise_layer(context *now, history *of, const layer *owner)
{
    of->raised = raise_at(now, &(place){.layer = owner});
    of->raised->tentative = of->samples < WINDOW;
    evidence *seen = of->raised->evidence;
    *seen = (evidence){of->median, now->record->scale, seen->layers};
}

static void on_layer_rows(context *now)
{
    state *own = now->state;
    const record *update = now->record;
    const layer_row *worst = NULL;
    int64_t layers = 0;
    bool is_healthy = update->optimizer != GS_NONE && !update->origin && !update->skipped;
    for (size_t i = 0; is_healthy && i < update->layer_row_count; i++) {
        const layer_row *row = &update->layer_rows[i];
        history *of = add_sample(now, own, row);
        layers += of != NULL;
        if (of && of->raised)
            raise_layer(now, of, row->tensor->layer);
        else if (of && (!worst || of->median < own->by_tensor.items[worst->tensor->index].median))
            worst = row;
    }
    if (worst && own->reported < REPORTED_LAYERS) {
        history *of = &own->by_tensor.items[worst->tensor->index];
        own->reported++;
        raise_layer(now, of, worst->tensor->layer);
        ((evidence *)of->raised->evidence)->layers = layers;
    }
}

static void free_state(void *own)
{
    free(((state *)own)->by_tensor.items);
}

static void describe_underflow(const finding *found, description *out)
{
    const evidence *seen = found->evidence;
    text_add(&out->headline, "on the sampled updates");
    if (found->first_step != found->last_step)
        text_add(&out->headline, " from step %lld", trainer_step_of(found, found->first_step));
    text_add(&out->headline, " up to step %lld", trainer_step_of(found, found->last_step));
    text *size = say(out, "Size",
                     "The largest value in its output's gradient has a median of %s, at a scale of %s. "
                     "Under 3.8e-06 fp16 keeps six bits or fewer, and under 6e-08 none.",
                     spell_number(seen->median).s, spell_scale(seen->scale).s);
    if (seen->layers > 1)
        text_add(size, " %s are affected.", spell_count(seen->layers, "layer").s);
    const observer *run = observer_of(out, found);
    if (seen->scale == 1 && run->saw_disabled_scaler && !run->saw_scaler)
        text_add(&out->fix, "The scaler is disabled, although the model computes in fp16. %s, or train in bf16.",
                 run->saw_refused_scaler ? "PyTorch turned it off: give it the device type that the model runs on"
                                         : "Build it with enabled=True");
    else if (seen->scale == 1 && (run->loop.trainer == HF_TRAINER_LIBRARY || run->loop.trainer == LIGHTNING_LIBRARY))
        text_add(&out->fix, "Have the trainer scale the loss, or train in bf16.");
    else if (seen->scale == 1)
        text_add(&out->fix, "Scale the loss, with %s, or train in bf16.",
                 is_in_c(found) ? "a gstrace_scaler" : "torch.amp.GradScaler");
}

const rule gradient_underflow = {
    .id = "gradient-underflow",
    .severity = SEVERITY_WARNING,
    .group = GROUP_DYNAMICS,
    .summary = "A layer's fp16 gradients are too small to hold their value",
    .harm = "With the largest of them under 2^-18, the gradients of its weights are 13% or more off, and soon zero.",
    .quiet_on = "Gradients that are zero by structure; tensors that are mostly zero or subnormal under a sound peak.",
    .fix = "Raise the scale. If other layers overflow at a higher one, train in bf16.",
    .explained_by =
        (const char *const[]){"death-spiral", "scale-ratchet", "unscale-without-scale", "double-scale", NULL},
    .redundant_if_explained = true,
    .may_be_rounding = true,
    .state_size = sizeof(state),
    .evidence_size = sizeof(evidence),
    .on_layer_rows = on_layer_rows,
    .free_state = free_state,
    .describe = describe_underflow,
};
