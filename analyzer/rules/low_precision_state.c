#include "analyzer/engine/analysis.h"
#include "analyzer/engine/rule.h"
#include "analyzer/rules/narrow_advice.h"

#include <math.h>

/* Half the smallest relative spacing of bf16: a factor that is nearer to 1 changes no number. */
static const double LEAST_BF16_DECAY = 0x1p-9;

typedef struct {
    finding *raised;
} state;

typedef struct {
    gs_call look;
} evidence;

static bool rounds_updates(const gs_call *look)
{
    return 2 * look->narrow_adam.rate < look->narrow_adam.spacing;
}

static bool rounds_decay(const gs_call *look)
{
    return (look->flags & GS_IN_BF16) && 1 - look->narrow_adam.beta2 < LEAST_BF16_DECAY;
}

static void on_call(context *now, const gs_call *look)
{
    state *own = now->state;
    if (!rounds_updates(look) && !rounds_decay(look))
        return;
    finding *found = own->raised = raise_on(now, look);
    evidence *seen = found->evidence;
    if (seen->look.kind == GS_CALL_NONE || look->narrow_adam.coarse_share > seen->look.narrow_adam.coarse_share)
        seen->look = *look;
    found->tentative = !rounds_decay(&seen->look);
}

/* A rate that is warmed up by hand may pass the peak that the optimizer knew of. */
static void on_update(context *now)
{
    finding *found = ((state *)now->state)->raised;
    gs_call *look = found ? &((evidence *)found->evidence)->look : NULL;
    if (look && (look->flags & GS_FUSED) && now->analysis->observers.items[now->process->index]->checked_precision)
        leave_unchecked(now, "--precision could not see into the fused optimizer",
                        "--precision cannot measure what a fused optimizer rounds away. Turn fused off for that run.");
    if (!look || !(now->record->learning_rate > 1.01 * look->narrow_adam.rate))
        return;
    look->narrow_adam.rate = now->record->learning_rate;
    look->narrow_adam.coarse_share = NAN;
    found->withdrawn |= !rounds_updates(look) && !rounds_decay(look);
}

static void describe_state(const finding *found, description *out)
{
    const gs_call *look = &((const evidence *)found->evidence)->look;
    const layer *coarsest = process_layer(found->process, look->module);
    text_add(&out->headline, "Adam on %s weights", narrow_type_of(look));
    if (rounds_updates(look)) {
        text *row = say(out, "Weights", "Adam moves a weight by about its rate, %s, in a step. Half of the weights in ",
                        spell_number(look->narrow_adam.rate).s);
        if (coarsest)
            add_layer_name(row, coarsest);
        text_add(row, "%s lie %s or more from their next value.", coarsest ? "" : "one tensor",
                 spell_number(look->narrow_adam.spacing).s);
        if (!isnan(look->narrow_adam.coarse_share))
            text_add(row, " Such a step rounds to nothing for %s of the %s weights that this optimizer has.",
                     spell_share(look->narrow_adam.coarse_share).s, narrow_type_of(look));
    }
    if (rounds_decay(look))
        say(out, "State",
            "In bf16, a product with beta2 = %g rounds back to what it was, so the average of the squared gradients "
            "never decays.",
            look->narrow_adam.beta2);
    text_add(&out->fix, "%s", found->rule->fix);
    if (!observer_of(out, found)->checked_precision)
        text_add(&out->fix, " `gstrace run --precision` measures what is lost%s.",
                 look->flags & GS_FUSED ? ", if fused is off" : "");
}

const rule low_precision_state = {
    .id = "low-precision-state",
    .severity = SEVERITY_NOTE,
    .group = GROUP_PRECISION,
    .summary = "PyTorch's Adam keeps its weights and its state in 16 bits, which are too coarse for its updates",
    .harm = "Every update counts as applied, while the larger weights, such as a norm's gains, never move.",
    .quiet_on = "Master copies in fp32; an optimizer with Kahan sums or stochastic rounding; frozen 16-bit weights.",
    .fix = "Keep the trained weights in fp32, with .float() before the optimizer is built, and let autocast compute in "
           "16 bits. If memory is short, use an optimizer with Kahan sums or stochastic rounding.",
    .explained_by = (const char *const[]){"fp16-params", "nonfinite-state", NULL},
    .redundant_if_explained = true,
    .scope = PER_OPTIMIZER,
    .state_size = sizeof(state),
    .evidence_size = sizeof(evidence),
    .calls = CALL(NARROW_ADAM),
    .on_call = on_call,
    .on_update = on_update,
    .describe = describe_state,
};
