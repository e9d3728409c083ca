#include "analyzer/model/loop.h"

#include <math.h>
#include <string.h>

/* Ratios are measured on gradients that may have been rounded to fp16, and stored as floats. */
static const double RATIO_TOLERANCE = 1e-3;
static const double ROUND_TOLERANCE = 2e-5;
static const double MOST_RANKS = 64; /* or microbatches, by which a script may divide together with the scale */

/* Summing over ranks, or added noise, raises a norm by less than this. */
static const double SAME_SIZE = 16;

bool nearly(double a, double b)
{
    return fabs(a - b) <= RATIO_TOLERANCE * fabs(b);
}

bool is_round(double value, int digits)
{
    if (!(value > 0) || isinf(value))
        return false;
    double mantissa = value / pow(10, floor(log10(value)) + 1 - digits);
    return fabs(mantissa - round(mantissa)) <= ROUND_TOLERANCE * mantissa;
}

bool call_uses_gradients(const gs_call *call)
{
    return call->kind == GS_CALL_STEP || call->kind == GS_CALL_CLOSURE ||
           ((call->kind == GS_CALL_UNSCALE || call->kind == GS_CALL_SCALER_STEP) && (call->flags & GS_FAILED));
}

bool step_may_divide_by(const gs_call *step, double factor)
{
    double own = step->step.own_scale;
    return (step->flags & (GS_OPAQUE | GS_GIVEN_MORE | GS_HOOKED)) || nearly(own, factor) || nearly(own * factor, 1);
}

bool is_same_loss(const gs_call *a, const gs_call *b)
{
    return a->site == b->site && a->detail == b->detail;
}

bool loop_scaled_by_library(const loop *model, const gradients *of)
{
    const pass *last = loop_pass(model, of->held.last_pass);
    return last && last->call.scaler != GS_NONE && !model->script_scales;
}

const gradients *loop_optimizer(const loop *model, int optimizer)
{
    for (int slot = 0; slot < model->optimizer_count; slot++) {
        if (model->optimizers[slot].id == optimizer)
            return &model->optimizers[slot];
    }
    return NULL;
}

/* One norm in thousands is round by chance, so a round one counts only at a line's first edit or when it repeats. */
static bool leaves_a_set_norm(const gradients *of, const gs_call *edit)
{
    double norm = edit->edit.after, scale = of->held.carrying == CARRIES_SCALE ? of->held.scale : 1;
    if (!of->last_edit.seen)
        return is_round(norm, 1) || is_round(norm / scale, 1);
    bool same = fabs(norm - of->last_edit.norm) <= ROUND_TOLERANCE * norm;
    bool same_unscaled =
        fabs(norm / scale - of->last_edit.norm / of->last_edit.scale) <= ROUND_TOLERANCE * norm / scale;
    return (same && is_round(norm, 2)) || (same_unscaled && is_round(norm / scale, 2));
}

/* A count of tokens or of ranks may equal the scale. */
static bool must_be_the_scale(const loop *model, const gradients *of)
{
    uint32_t flags = of->held.last_flags;
    return (flags & GS_BY_HAND) || (of->held.scale > MOST_RANKS && (model->reads_scale || (flags & GS_MEAN)));
}

static edit_meaning meaning_of_uniform(const loop *model, const gradients *of, const gs_call *edit)
{
    double ratio = edit->edit.ratio, scale = of->held.scale;
    if (ratio > 1 || (of->held.passes > 1 && nearly(ratio * of->held.passes, 1)))
        return EDIT_REWEIGHTS;
    bool by_scale = gs_divides_by(ratio, scale, MOST_RANKS);
    bool was_set_before = by_scale && is_round(edit->edit.before, 2); /* a round scale keeps a clipped norm round */
    if (edit->detail == GS_EDIT_UNIFORM && !was_set_before && leaves_a_set_norm(of, edit))
        return EDIT_CLIPS;
    if (scale != 1 && of->held.carrying != CARRIES_NO_SCALE && by_scale)
        return must_be_the_scale(model, of) ? EDIT_DIVIDES_BY_SCALE : EDIT_UNKNOWN;
    return EDIT_REWEIGHTS;
}

edit_meaning loop_edit_meaning(const loop *model, const gradients *of, const gs_call *edit)
{
    switch (edit->detail) {
    case GS_EDIT_UNIFORM:
    case GS_EDIT_SOME:
        return meaning_of_uniform(model, of, edit);
    case GS_EDIT_CLAMPED:
    case GS_EDIT_NORMALISED:
        return EDIT_CLIPS;
    default:
        return edit->edit.ratio * sqrt(of->held.scale) > 1 && edit->edit.ratio < SAME_SIZE ? EDIT_KEEPS_SIZE
                                                                                           : EDIT_UNKNOWN;
    }
}

bool loop_clip_of(const loop *model, const gradients *of, const gs_call *call, gs_call *clip)
{
    *clip = *call;
    if (call->kind == GS_CALL_EDIT && loop_edit_meaning(model, of, call) == EDIT_CLIPS)
        clip->clip.threshold = call->detail == GS_EDIT_UNIFORM ? call->edit.after : call->edit.bound;
    else if (call->kind != GS_CALL_CLIP)
        return false;
    return of->held.passes > 0 && !of->held.unsure && !(call->flags & GS_FAILED) && isfinite(clip->clip.threshold);
}

bool clip_is_in_a_hook(const gs_call *clip)
{
    return clip->kind == GS_CALL_EDIT && clip->detail == GS_EDIT_CLAMPED && isnan(clip->clip.before);
}

bool clip_bit(const gs_call *clip)
{
    bool cut_an_inf = (clip->flags & GS_BY_VALUE) && (clip->flags & GS_NONFINITE) && isfinite(clip->clip.after);
    return clip->clip.after < clip->clip.before * (1 - ROUND_TOLERANCE) || cut_an_inf || clip_is_in_a_hook(clip);
}

const pass *loop_pass(const loop *model, uint64_t number)
{
    return number > 0 && number + LOOP_PASSES > model->pass_count ? &model->passes[number % LOOP_PASSES] : NULL;
}

const pass *loop_last_unused(const loop *model, const gradients *of)
{
    return of->held.passes > 0 ? loop_pass(model, of->held.last_pass) : NULL;
}

bool loop_pass_went_astray(const loop *model, const gradients *of)
{
    return model->pass_count > of->stepped_after && loop_pass(model, model->pass_count)->reached == 0;
}

const pass *loop_next_pass(const loop *model, const gradients *of, uint64_t *number)
{
    if (*number == 0) {
        uint64_t oldest = model->pass_count > LOOP_PASSES ? model->pass_count - LOOP_PASSES + 1 : 1;
        *number = of->held.first_pass > oldest ? of->held.first_pass : oldest;
    }
    while (of->held.passes > 0 && *number <= of->held.last_pass) {
        const pass *each = &model->passes[(*number)++ % LOOP_PASSES];
        if (each->holders & (1u << of->slot))
            return each;
    }
    return NULL;
}

static pass *next_pass(loop *model, const gradients *of, uint64_t *number)
{
    return (pass *)loop_next_pass(model, of, number);
}

static void release_passes(loop *model, gradients *of, bool used)
{
    uint64_t number = 0;
    for (pass *each; (each = next_pass(model, of, &number));) {
        each->holders &= ~(1u << of->slot);
        each->used_by |= used ? 1u << of->slot : 0;
    }
    of->held.passes = 0;
}

static void clear(loop *model, gradients *of)
{
    release_passes(model, of, false);
    memset(&of->held, 0, sizeof of->held);
    of->held.hand_factor = 1;
    of->held.scale = NAN;
}

static void use(loop *model, gradients *of)
{
    of->held.leftovers += of->held.passes;
    of->held.mixing.kind = GS_CALL_NONE;
    release_passes(model, of, true);
}

static void inspect(loop *model, gradients *of)
{
    uint64_t number = 0;
    for (pass *each; of && (each = next_pass(model, of, &number));)
        each->inspected = true;
    if (!of && model->pass_count > 0)
        model->passes[model->pass_count % LOOP_PASSES].inspected = true;
}

gradients *loop_gradients(loop *model, int optimizer, bool *is_new)
{
    *is_new = false;
    if (optimizer == GS_NONE)
        return NULL;
    gradients *found = NULL, *oldest = &model->optimizers[0];
    for (int slot = 0; slot < model->optimizer_count && !found; slot++) {
        gradients *each = &model->optimizers[slot];
        found = each->id == optimizer ? each : NULL;
        oldest = each->last_use < oldest->last_use ? each : oldest;
    }
    if (!found) {
        found = model->optimizer_count < LOOP_OPTIMIZERS ? &model->optimizers[model->optimizer_count++] : oldest;
        release_passes(model, found, true);
        *found = (gradients){
            .id = optimizer, .slot = (int)(found - model->optimizers), .scaler = GS_NONE, .awaiting = GS_CALL_UPDATE};
        clear(model, found);
        found->held.unsure = model->after_gap;
        *is_new = true;
    }
    found->last_use = ++model->clock;
    return found;
}

static pass *begin_pass(loop *model, const gs_call *call)
{
    /* Where no module is seen to run, only a retained graph says that two passes share a batch. */
    if (!model->seen_forward && !(call->flags & GS_SAME_BATCH))
        model->batches++;
    pass *begun = &model->passes[++model->pass_count % LOOP_PASSES];
    *begun = (pass){*call, model->batches, .may_hold_scaled_gradients = model->has_read_scaled,
                    .scale_sites = {model->scale_sites[0], model->scale_sites[1]}};
    model->scale_sites[0] = model->scale_sites[1] = 0;
    model->forward_pending = model->has_read_scaled = false;
    model->is_past_first_update = model->has_stepped;
    return begun;
}

static void add_pass(loop *model, gradients *of, const gs_call *call)
{
    bool repeated = (call->flags & GS_SAME_CALL) && model->pass_count > 0;
    pass *added = repeated ? &model->passes[model->pass_count % LOOP_PASSES] : begin_pass(model, call);
    if (!of)
        return;
    added->reached |= 1u << of->slot;
    added->holders |= 1u << of->slot;
    of->passes++;
    double scale = call->backward.scale;
    bool scaled = call->scaler != GS_NONE || (call->flags & GS_BY_HAND);
    bool onto_divided = of->held.carrying == CARRIES_DIVIDED && of->held.passes > 0;
    if (of->held.passes++ == 0)
        of->held.first_pass = model->pass_count;
    of->held.last_pass = model->pass_count;
    of->held.stepped = false;
    of->held.last_flags = call->flags;
    of->held.unsure |= (call->flags & (GS_FAILED | GS_AGAIN_IN_STEP)) != 0;
    if (onto_divided && !scaled && !isnan(scale))
        return; /* a term that needs no unscaling, added after the unscale */
    if (onto_divided && scaled && scale != 1)
        of->held.mixing = of->held.division;
    if (scaled || isnan(scale) || of->held.passes == 1) {
        of->held.carrying = isnan(scale) ? CARRIES_UNKNOWN : scaled ? CARRIES_SCALE : CARRIES_NO_SCALE;
        of->held.scale = scale;
    }
}

static void divide(gradients *of, const gs_call *call)
{
    if (of->held.carrying == CARRIES_SCALE || call->kind == GS_CALL_UNSCALE)
        of->held.carrying = CARRIES_DIVIDED;
    of->held.division = *call;
}

static bool all_passes_are_scaled(const loop *model, const gradients *of)
{
    uint64_t number = 0;
    for (const pass *each; (each = loop_next_pass(model, of, &number));) {
        if (each->call.backward.scale != of->held.scale || (each->call.flags & GS_MIXED))
            return false;
    }
    return true;
}

/* The least that a division by a whole number does to a norm, with room for 16-bit rounding. */
static const double HALVED = 0.51;

static void edit(loop *model, gradients *of, const gs_call *call)
{
    of->held.stepped = false;
    if (of->held.passes == 0 || call->detail == GS_EDIT_ASSIGNED) {
        release_passes(model, of, true);
        clear(model, of);
        of->held.unsure = true;
        of->held.predate_it = model->pass_count > 0 && !model->is_past_first_update && of->passes == 0 && !call->site;
        return;
    }
    inspect(model, of);
    if (call->flags & GS_SET)
        of->held.leftovers = 0;
    edit_meaning meaning = loop_edit_meaning(model, of, call);
    double ratio = call->edit.ratio, scale = of->held.carrying == CARRIES_SCALE ? of->held.scale : 1;
    if (call->detail == GS_EDIT_UNIFORM && (meaning == EDIT_CLIPS || !nearly(ratio * of->held.passes, 1))) {
        of->last_edit.seen = true;
        of->last_edit.norm = call->edit.after;
        of->last_edit.scale = scale;
    }
    if (meaning == EDIT_DIVIDES_BY_SCALE && call->detail == GS_EDIT_UNIFORM) {
        of->held.hand_factor *= ratio * of->held.scale;
        divide(of, call);
    } else if (meaning == EDIT_DIVIDES_BY_SCALE && of->held.carrying == CARRIES_SCALE &&
               all_passes_are_scaled(model, of) && of->held.partial_division.kind == GS_CALL_NONE) {
        of->held.partial_division = *call;
    } else if (of->held.carrying == CARRIES_DIVIDED && nearly(ratio, of->held.scale)) {
        of->held.carrying = CARRIES_SCALE;
    } else {
        of->held.hand_factor *= meaning == EDIT_REWEIGHTS ? ratio : call->detail == GS_EDIT_CLAMPED ? 1 : NAN;
        of->held.may_hide_division |= call->detail == GS_EDIT_CLAMPED && !(ratio > HALVED);
        /* A division by the scale may be hidden in it. */
        if (of->held.carrying == CARRIES_SCALE && !(ratio * sqrt(scale) > 1))
            of->held.carrying = CARRIES_UNKNOWN;
    }
}

static void unscale(loop *model, gradients *of, const gs_call *call)
{
    inspect(model, of);
    if (call->flags & GS_PARTIAL) {
        of->held.shared_part_divided = true;
        of->held.division = *call;
        return;
    }
    divide(of, call);
    if (!(call->flags & GS_OVERLAP) && call->scaler != GS_NONE) {
        of->scaler = call->scaler;
        of->awaiting = GS_CALL_UNSCALE;
    }
}

static void zero(loop *model, gradients *of, const gs_call *call)
{
    if (!(call->flags & GS_PARTIAL))
        clear(model, of);
    else if ((call->flags & GS_OVERLAP) && of->held.passes > 0)
        of->held.unsure = true;
    else
        of->held.partly_cleared = of->held.leftovers > 0;
}

static void step(loop *model, gradients *of, const gs_call *call)
{
    use(model, of);
    if (of->held.predate_it) {
        of->held.unsure = of->held.predate_it = false;
        of->held.leftovers = 1;
    }
    model->has_stepped = of->held.stepped = true;
    of->steps++;
    of->last_step = *call;
    of->stepped_after = model->pass_count;
    if (call->flags & GS_IN_SCALER) {
        of->scaler = call->scaler;
        of->awaiting = GS_CALL_STEP;
    }
}

static void update(loop *model, const gs_call *call)
{
    for (int slot = 0; slot < model->optimizer_count; slot++) {
        gradients *each = &model->optimizers[slot];
        if (each->scaler != call->scaler)
            continue;
        /* The scaler has been told of an overflow, so the script has finished with these gradients. */
        if (each->awaiting == GS_CALL_UNSCALE && (each->held.division.flags & GS_NONFINITE))
            use(model, each);
        each->awaiting = GS_CALL_UPDATE;
    }
}

static void apply_to_gradients(loop *model, gradients *of, const gs_call *call)
{
    of->is_shared |= (call->flags & GS_OVERLAP) != 0;
    if (call->kind == GS_CALL_UNSCALE)
        unscale(model, of, call);
    else if (call->kind == GS_CALL_CLIP)
        inspect(model, of);
    else if (call->kind == GS_CALL_EDIT)
        edit(model, of, call);
    else if (call->kind == GS_CALL_ZERO)
        zero(model, of, call);
    else if (call->kind == GS_CALL_CLOSURE)
        use(model, of);
    else if (call->kind == GS_CALL_STEP)
        step(model, of, call);
    else if (call->kind == GS_CALL_REPLICAS && (call->flags & GS_EXCHANGED))
        of->is_exchanged = true;
    else if (call->kind == GS_CALL_REPLICAS)
        of->replicas = call->detail;
}

void loop_apply(loop *model, gradients *of, const gs_call *call)
{
    if (model->blind && call->kind != GS_CALL_BLIND && (model->blind & GS_KIND_BIT(call->kind))) {
        if (loop_is_blind(model))
            loop_forget(model);
        model->blind &= ~GS_KIND_BIT(call->kind);
    }
    if (call->kind == GS_CALL_BACKWARD) {
        add_pass(model, of, call);
    } else if (call->flags & GS_FAILED) {
        return;
    } else if (call->kind == GS_CALL_FORWARD) {
        model->batches += !(call->flags & GS_SAME_BATCH) && !model->same_batch_next;
        model->same_batch_next = model->has_read_scaled = false;
        model->forward_pending = model->seen_forward = true;
        model->seen_fp16 |= (call->flags & GS_IN_FP16) != 0;
        model->seen_bf16 |= (call->flags & GS_IN_BF16) != 0;
    } else if (call->kind == GS_CALL_SCALE && (call->flags & GS_DIRECT)) {
        model->scale_sites[1] = model->scale_sites[0];
        model->scale_sites[0] = call->site;
        model->script_scales = true;
    } else if (call->kind == GS_CALL_GET_SCALE) {
        model->reads_scale = true;
    } else if (call->kind == GS_CALL_READ) {
        model->same_batch_next |= !of;
        model->has_read_scaled |= of && of->held.carrying == CARRIES_SCALE && of->held.passes > 0;
        inspect(model, of);
    } else if (call->kind == GS_CALL_UPDATE) {
        update(model, call);
    } else if (call->kind == GS_CALL_BLIND) {
        model->blind |= GS_KIND_BIT(call->detail < GS_CALL_BLIND ? GS_CALL_FORWARD + call->detail : GS_CALL_BLIND);
    } else if (of) {
        apply_to_gradients(model, of, call);
    }
}

void loop_forget(loop *model)
{
    for (int slot = 0; slot < model->optimizer_count; slot++) {
        gradients *each = &model->optimizers[slot];
        release_passes(model, each, true);
        clear(model, each);
        each->held.unsure = true;
        each->awaiting = GS_CALL_UPDATE;
    }
    model->after_gap = true;
}

bool loop_is_blind(const loop *model)
{
    const uint64_t needed = GS_KIND_BIT(GS_CALL_BACKWARD) | GS_KIND_BIT(GS_CALL_UNSCALE) | GS_KIND_BIT(GS_CALL_ZERO) |
                            GS_KIND_BIT(GS_CALL_STEP) | GS_KIND_BIT(GS_CALL_SCALER_STEP) | GS_KIND_BIT(GS_CALL_UPDATE) |
                            GS_KIND_BIT(GS_CALL_CLOSURE) | GS_KIND_BIT(GS_CALL_BLIND);
    return model->blind & needed;
}
