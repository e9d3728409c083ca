#include "analyzer/rules/causes.h"

enum { LEAST_UPDATES = 10, LEAST_RECORDS = 4, UPDATES_TO_ALERT = 100 };

/* A loss that had fallen to this share of its first value has reached 0 by being learnt. */
static const double LEARNT = 0.1;

typedef struct {
    int64_t updates, records, first_step; /* of the stretch without gradients */
    double first_loss, last_loss;         /* before it; 0 if there was none */
    bool had_gradients, was_at_zero;
    bool loss_came_back; /* from 0, as when a miner finds hard samples only now and then */
    finding *raised;
} state;

typedef struct {
    double loss;
    bool from_the_start, divides_by_inf, lost_after_backward, is_clipped_to_zero;
} evidence;

static bool another_optimizer_learns(const loop *model)
{
    bool does = false;
    for (int slot = 0; slot < model->optimizer_count; slot++)
        does |= model->optimizers[slot].steps > 0 && model->optimizers[slot].last_step.step.norm != 0;
    return does;
}

/* A margin that is met, or a loss that is switched off with a weight of 0, as a GAN's critic is at first. If nothing at
 * all has been learnt, that 0 is more likely a mask that lets nothing through. */
static bool is_meant(const context *now, const state *own)
{
    const record *update = now->record;
    bool may_be_off = own->had_gradients || another_optimizer_learns(now->loop);
    for (size_t i = 0; i < update->term_count; i++) {
        if (!(update->terms[i].flags & GS_HINGE) && !(may_be_off && update->terms[i].term.multiplier == 0))
            return false;
    }
    return update->term_count > 0 && !(update->norm_pre_unscale > 0);
}

static bool divides_by_inf(const record *update)
{
    bool does = false;
    for (size_t i = 0; i < update->term_count; i++)
        does |= isinf(update->terms[i].term.divisor);
    return does;
}

/* A miner has found no sample that breaks the margin. */
static bool sums_nothing(const record *update)
{
    bool does = update->term_count > 0;
    for (size_t i = 0; i < update->term_count; i++)
        does &= update->terms[i].term.count == 0;
    return does;
}

static bool had_no_gradients(const record *update)
{
    for (size_t i = 0; i < update->call_count; i++) {
        if (update->calls[i].kind == GS_CALL_STEP && (update->calls[i].flags & GS_EMPTY))
            return true;
    }
    return update->microbatches == 0;
}

static void raise_stretch(context *now, state *own)
{
    const record *update = now->record;
    finding *found = own->raised = raise_at(now, NULL);
    evidence *seen = found->evidence;
    *seen = (evidence){update->loss, !own->had_gradients, divides_by_inf(update),
                       .lost_after_backward = update->norm_pre_unscale > 0};
    for (size_t i = 0; i < update->call_count; i++) {
        const gs_call *each = &update->calls[i];
        bool clips_to_zero = each->kind == GS_CALL_CLIP && each->clip.threshold == 0;
        if (each->kind == GS_CALL_BACKWARD || clips_to_zero)
            found->place.site = process_site(now->process, each->site);
        seen->is_clipped_to_zero |= clips_to_zero;
    }
    bool has_no_weight = update->term_count > 0 && update->terms[0].term.multiplier == 0;
    rest_on(found,
            has_no_weight ? "That the 0 by which the loss is multiplied is no warm-up that has yet to begin." : NULL);
    found->first_step = own->first_step;
    found->count = own->updates;
    found->tentative = own->had_gradients || own->updates < UPDATES_TO_ALERT;
}

static void on_update(context *now)
{
    state *own = now->state;
    const record *update = now->record;
    double norm = !isnan(update->norm_applied) ? update->norm_applied : update->norm_post_unscale, loss = update->loss;
    if (update->skipped || update->origin || update->shard == GS_SHARD_OF_ONE_RANK || isnan(norm))
        return;
    if (norm > 0) {
        if (own->raised)
            own->raised->withdrawn = true;
        *own = (state){.first_loss = own->had_gradients ? own->first_loss : loss,
                       .last_loss = loss,
                       .had_gradients = true,
                       .loss_came_back = own->loss_came_back || (own->had_gradients && own->was_at_zero)};
        return;
    }
    /* A log rounds a small norm to 0, or prints 0 for one that it does not know. */
    bool is_unsure = update->certainty.is_summary && loss != 0;
    bool was_learnt = own->had_gradients && !(fabs(own->last_loss) > LEARNT * fabs(own->first_loss)) &&
                      !(fabs(loss) > LEARNT * fabs(own->first_loss));
    own->was_at_zero = loss == 0;
    bool is_met =
        loss == 0 && own->had_gradients && !divides_by_inf(update) && (own->loss_came_back || sums_nothing(update));
    bool underflows = loss != 0 && fabs(loss * update->scale) < LEAST_SOUND_PEAK && now->loop->seen_fp16;
    if (is_unsure || was_learnt || is_met || underflows || had_no_gradients(update) || is_meant(now, own))
        return;
    own->first_step = own->records++ == 0 ? now->step : own->first_step;
    own->updates += own->records == 1 ? 1 : update->span;
    if (own->updates >= LEAST_UPDATES && own->records >= LEAST_RECORDS)
        raise_stretch(now, own);
}

static void describe_zeros(const finding *found, description *out)
{
    const evidence *seen = found->evidence;
    say_since(out, found, seen->from_the_start);
    if (seen->is_clipped_to_zero) {
        say(out, "Why", "This clip has a threshold of 0, and so multiplies them all by 0.");
        text_add(&out->fix, "Give it a threshold above 0. Here 0 does not turn it off; inf does.");
    } else if (seen->lost_after_backward) {
        say(out, "Why", "Backward gave gradients, and they were all 0 by the time of the step.");
        text_add(&out->fix,
                 "Look at what changes them in between: a clip whose norm overflows multiplies them all by 0.");
    } else if (seen->divides_by_inf) {
        say(out, "Why", "The loss is divided by inf. A count or a sum that is held in fp16 is inf from 65,520 up.");
        text_add(&out->fix,
                 "Compute the divisor in fp32: call .float() on the values before they are counted or summed.");
    } else if (seen->loss == 0) {
        say(out, "Why", "The loss is exactly 0 as well.");
        text_add(&out->fix, "Check that the batches have labels that are not masked or cut off, and that no weight or "
                            "divisor of the loss is 0 or inf.");
    } else if (seen->from_the_start) {
        text_add(&out->fix, "The loss does not vary with the weights. Look for a rounding, a sign, a clamp that always "
                            "bites, a sigmoid or tanh that 16 bits round to its limit, or a softmax over one value, or "
                            "for weights that all start at 0.");
    } else {
        text_add(&out->fix,
                 "The model's units have died or saturated. Go back to before step %lld, and lower the "
                 "learning rate.",
                 trainer_step_of(found, found->first_step));
    }
}

const rule zero_gradients = {
    .id = "zero-gradients",
    .severity = SEVERITY_ERROR,
    .group = GROUP_SET_UP,
    .summary = "Every gradient is exactly zero",
    .harm = "Nothing is learnt and nothing overflows, so the run looks calm while its scale grows without end.",
    .quiet_on = "A margin that is met; a loss that is learnt down to 0, or has a weight of 0 while something else "
                "learns; an empty batch now and then.",
    .fix = "Find what makes the loss constant: masked labels, a divisor of inf, or units that have died.",
    .explained_by = (const char *const[]){"no-gradients", "zero-grad-mid-accumulation", "death-spiral", "scale-ratchet",
                                          "nonfinite-state", "gradient-underflow", "unscale-without-scale",
                                          "double-unscale", "clip-before-unscale", DESTRUCTIVE_MISTAKES, NULL},
    .redundant_if_explained = true,
    .scope = PER_OPTIMIZER,
    .may_be_rounding = true,
    .state_size = sizeof(state),
    .evidence_size = sizeof(evidence),
    .on_update = on_update,
    .describe = describe_zeros,
};
