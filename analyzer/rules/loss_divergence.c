#include "analyzer/engine/rule.h"
#include "analyzer/model/loss_level.h"

#include <stdlib.h>

/* The loss must stay up for the first, and in a long run for a share of it, up to the second. */
enum { LEAST_UPDATES = 20, ENOUGH_UPDATES = 200, UPDATES_TO_ALERT = 1000 };
static const double LEAST_SHARE = 0.02;

static const double OWN_SHARE = 0.9; /* of all backward passes, where there are several optimizers */

enum { NAMED_LAYERS = 3 };
static const double GROWN = 4;     /* a gradient's norm, from one sample to the next */
static const double RATE_JUMP = 2; /* within the few updates before the onset */

typedef struct {
    int64_t step;
    int count;
    struct {
        const layer *layer;
        double factor;
    } layers[NAMED_LAYERS];
} first_growth;

typedef struct {
    int optimizer;
    int64_t passes;
    double make_up;     /* see make_up_of */
    int others;         /* updates in a row with another make-up */
    bool may_rise;      /* it has been negative, or an optimizer maximises it */
    LIST(double) norms; /* by tensor, at the last sample */
    first_growth growth;
    finding *raised;
    loss_level level;
} state;

typedef struct {
    loss_point before, onset;
    double base, level;
    first_growth growth;
} evidence;

/* Changes when a term joins the loss or gets another weight. NaN for a sum, which grows with the batch. */
static double make_up_of(const record *update)
{
    double sum = update->microbatches;
    for (const gs_call *each = update->terms; each < update->terms + update->term_count; each++)
        sum += (each->flags & GS_MEAN) || each->term.divisor > 1 || update->term_count > (size_t)update->microbatches
                   ? each->term.multiplier
                   : NAN;
    return sum;
}

static void withdraw(state *own)
{
    if (own->raised && own->raised->tentative)
        own->raised->withdrawn = true;
    own->raised = NULL;
}

static void on_call(context *now, const gs_call *ascent)
{
    (void)ascent;
    ((state *)now->state)->may_rise = true;
}

static bool lacks_own_share(const loop *model, const state *own)
{
    return model->optimizer_count > 1 && (double)own->passes < OWN_SHARE * (double)model->pass_count;
}

/* As L-BFGS does after Adam. */
static bool was_mended_by_another(const loop *model, const state *own)
{
    const pass *last = loop_pass(model, model->pass_count);
    return last && lacks_own_share(model, own) && loss_level_is_back(&own->level, last->call.backward.loss);
}

/* A GAN's optimizers each have passes of their own, and a policy's loss has either sign. Both wander. */
static bool is_judged(const context *now, state *own)
{
    const record *update = now->record;
    own->optimizer = own->level.count == 0 && own->passes == 0 ? update->optimizer : own->optimizer;
    if (update->optimizer != own->optimizer) {
        if (was_mended_by_another(now->loop, own))
            withdraw(own);
        return false;
    }
    own->passes += update->microbatches > 0 ? update->microbatches : 0;
    own->may_rise |= update->loss < 0;
    if (own->may_rise || lacks_own_share(now->loop, own)) {
        withdraw(own);
        return false;
    }
    double make_up = make_up_of(update);
    own->others = make_up == own->make_up ? 0 : own->others + 1;
    if (own->level.count == 0 || own->others > LOSSES_IN_BLOCK || update->certainty.starts_afresh) {
        withdraw(own);
        own->level.count = 0;
        own->level.rise.is_on = false;
        own->make_up = make_up;
        own->others = 0;
    }
    return own->others == 0 && update->loss > 0 && !isnan(make_up);
}

static void on_update(context *now)
{
    state *own = now->state;
    const loss_level *level = &own->level;
    if (!is_judged(now, own) ||
        !loss_level_add(&own->level, (loss_point){now->step, now->record->loss, now->record->learning_rate}))
        return;
    int64_t length = now->step - level->rise.onset.step;
    bool is_long =
        length >= LEAST_UPDATES && (length >= ENOUGH_UPDATES || (double)length >= LEAST_SHARE * (double)now->step);
    if (!is_long || !loss_level_stays_up(level)) {
        withdraw(own);
        return;
    }
    finding *found = own->raised = raise_at(now, NULL);
    found->first_step = level->rise.onset.step;
    found->count = length + 1;
    rest_on(found,
            "That the data and the task did not get harder at that step, and that the loss is not meant to rise.");
    found->tentative = length < UPDATES_TO_ALERT || level->rise.level < level->opening;
    bool grew_then = own->growth.step >= level->rise.before.step;
    *(evidence *)found->evidence = (evidence){level->rise.before, level->rise.onset, level->rise.base,
                                              level->rise.level, grew_then ? own->growth : (first_growth){0}};
}

static void add_growth(first_growth *to, const layer *owner, double factor)
{
    for (int i = 0; i < to->count; i++) {
        if (to->layers[i].layer == owner)
            return;
    }
    int at = to->count < NAMED_LAYERS ? to->count++ : NAMED_LAYERS;
    for (; at > 0 && to->layers[at - 1].factor < factor; at--) {
        if (at < NAMED_LAYERS)
            to->layers[at] = to->layers[at - 1];
    }
    if (at < NAMED_LAYERS) {
        to->layers[at].layer = owner;
        to->layers[at].factor = factor;
    }
}

static void on_layer_rows(context *now)
{
    state *own = now->state;
    first_growth found = {.step = now->step};
    for (size_t i = 0; i < now->record->layer_row_count; i++) {
        const layer_row *row = &now->record->layer_rows[i];
        if (!(row->norm_post_unscale > 0) || !row->tensor->layer)
            continue;
        double *last = &LIST_RESERVE(own->norms, (size_t)row->tensor->index + 1)[row->tensor->index];
        if (*last > 0 && row->norm_post_unscale >= GROWN * *last)
            add_growth(&found, row->tensor->layer, row->norm_post_unscale / *last);
        *last = row->norm_post_unscale;
    }
    const loss_level *level = &own->level;
    int64_t since = level->rise.is_on ? level->rise.before.step : now->step - LOSSES_IN_BLOCK - LOSSES_IN_BLOCK;
    if (found.count > 0 && (own->growth.count == 0 || own->growth.step < since))
        own->growth = found;
}

static void free_state(void *own)
{
    free(((state *)own)->norms.items);
}

static void describe_divergence(const finding *found, description *out)
{
    const evidence *seen = found->evidence;
    text_add(&out->headline, "since step %lld", trainer_step_of(found, found->first_step));
    say(out, "Loss", "It was about %s before, and is %s at step %lld.", spell_number(seen->base).s,
        spell_number(seen->level).s, trainer_step_of(found, found->last_step));
    bool rate_jumped = seen->onset.rate > RATE_JUMP * seen->before.rate;
    if (rate_jumped)
        say(out, "Rate", "%s at the onset, up from %s at step %lld.", spell_number(seen->onset.rate).s,
            spell_number(seen->before.rate).s, trainer_step_of(found, seen->before.step));
    else if (!isnan(seen->onset.rate))
        say(out, "Rate", "%s at the onset.", spell_number(seen->onset.rate).s);
    text *row = seen->growth.count > 0 ? say(out, "First", "By step %lld the gradients had grown most in",
                                             trainer_step_of(found, seen->growth.step))
                                       : NULL;
    for (int i = 0; i < seen->growth.count; i++) {
        text_add(row, "%s ", i ? "," : "");
        add_layer_name(row, seen->growth.layers[i].layer);
        text_add(row, " (%s times)%s", spell_number(round(seen->growth.layers[i].factor)).s,
                 i + 1 == seen->growth.count ? "." : "");
    }
    text_add(&out->fix, "Go back to before step %lld. ", trainer_step_of(found, found->first_step));
    if (rate_jumped)
        text_add(&out->fix, "Keep the learning rate near %s.", spell_number(seen->before.rate).s);
    else
        text_add(&out->fix, "Lower the learning rate or clip the gradients, and look at the batches around that step.");
}

const rule loss_divergence = {
    .id = "loss-divergence",
    .severity = SEVERITY_WARNING,
    .group = GROUP_DYNAMICS,
    .summary = "The loss rose several times over and stayed there",
    .harm =
        "What had been learnt is lost. Every number is finite, as is usual in bf16, so nothing stops the run. It is "
        "reported only where no other warning or error is.",
    .quiet_on =
        "A spike that recovers; a new task that is then learnt; a loss that gains a term; a GAN's or a policy's "
        "wandering loss; an optimizer with `maximize=True`.",
    .fix = "Go back to before the onset, with a lower learning rate.",
    .is_last_resort = true,
    .may_be_rounding = true,
    .state_size = sizeof(state),
    .evidence_size = sizeof(evidence),
    .calls = CALL(ASCENT),
    .on_call = on_call,
    .on_update = on_update,
    .on_layer_rows = on_layer_rows,
    .free_state = free_state,
    .describe = describe_divergence,
};
