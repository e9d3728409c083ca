#include "analyzer/engine/rule.h"

#include <string.h>

enum {
    WATCHED_CLIPS = 4,
    IDLE_UPDATES = 3 /* a clip of a branch that this batch did not use finds no gradient either */
};

static const double TRAINER_THRESHOLD = 1; /* Hugging Face Trainer asks for it unless it is told otherwise */

typedef enum {
    NO_PARAMETERS,
    BEFORE_BACKWARD,
    ON_OLD_GRADIENTS,
    AFTER_STEP,
    UNUSED_PARAMETERS,
    LEFT_TO_LIBRARY
} reason;

typedef struct {
    int64_t step;
    double norm;
} unclipped_update;

typedef struct {
    gs_call call; /* of kind NONE in a free slot */
    reason why;
    bool open;        /* not yet known to have mattered, or not to */
    uint32_t holders; /* optimizers whose unused gradients it clipped */
    bool passed_over; /* some other optimizer has stepped unclipped since */
    bool has_mattered;
    int idle_updates;
    unclipped_update idle[IDLE_UPDATES]; /* the first ones */
} watched_clip;

typedef struct {
    watched_clip clips[WATCHED_CLIPS];
    unsigned next;
    uint32_t clipped; /* optimizers */
} state;

typedef struct {
    reason why;
    double threshold;
    series applied;
    int64_t above;
} evidence;

static watched_clip *clip_at(state *own, int site_id)
{
    for (int i = 0; i < WATCHED_CLIPS; i++) {
        if (own->clips[i].call.kind != GS_CALL_NONE && own->clips[i].call.site == site_id)
            return &own->clips[i];
    }
    watched_clip *fresh = &own->clips[own->next++ % WATCHED_CLIPS];
    *fresh = (watched_clip){0};
    return fresh;
}

/* An idle optimizer still holds the passes that another one over the same parameters has unscaled and used. */
static bool holds_unused_passes(const loop *model, const gradients *of)
{
    const pass *last = loop_pass(model, of->held.last_pass);
    bool is_twin = of->held.carrying == CARRIES_DIVIDED && (of->held.division.flags & GS_OVERLAP);
    return of->held.passes > 0 && !(is_twin && last && last->used_by);
}

static reason reason_for(const context *now, const gs_call *call)
{
    if (call->flags & GS_LEFT_TO_LIBRARY)
        return LEFT_TO_LIBRARY;
    if (call->flags & GS_NO_PARAMETERS)
        return NO_PARAMETERS;
    for (int slot = 0; slot < now->loop->optimizer_count; slot++) {
        if (holds_unused_passes(now->loop, &now->loop->optimizers[slot]))
            return UNUSED_PARAMETERS;
    }
    if (!now->gradients)
        return call->flags & GS_EMPTY ? BEFORE_BACKWARD : UNUSED_PARAMETERS;
    if (now->gradients->held.leftovers + now->gradients->held.passes == 0)
        return BEFORE_BACKWARD;
    return now->loop->forward_pending ? ON_OLD_GRADIENTS : AFTER_STEP;
}

/* clip_grad_value_ raises if it finds no gradient, with a message that does not say so. */
static void see_failed_clip(context *now, const gs_call *call)
{
    const char *message = process_text(now->process, call->detail);
    if (!(call->flags & GS_EMPTY) || !message || !strstr(message, ".empty()"))
        return;
    finding *found = raise_on(now, call);
    ((evidence *)found->evidence)->why = reason_for(now, call);
    attach_error(now, found, call);
}

static void see_clip(context *now, state *own, const gs_call *call)
{
    double scale = now->gradients && now->gradients->held.carrying == CARRIES_SCALE ? now->gradients->held.scale : 1;
    bool is_trainers_default = call->kind == GS_CALL_CLIP && (call->flags & GS_LEFT_TO_LIBRARY) &&
                               !(call->flags & GS_DIRECT) && call->clip.threshold == TRAINER_THRESHOLD;
    if (!(call->clip.threshold < ONLY_MEASURING * scale) || is_trainers_default)
        return;
    watched_clip *clip = clip_at(own, call->site);
    if (!clip->open) {
        clip->call = *call;
        clip->why = reason_for(now, call);
        clip->open = true;
        clip->holders = 0;
        clip->passed_over = false;
    }
    const gradients *of = now->gradients;
    if (of && (holds_unused_passes(now->loop, of) || of->held.unsure)) {
        clip->holders |= 1u << of->slot;
        own->clipped |= 1u << of->slot;
    }
}

/* Without its own line, an edit of used gradients may be the optimizer's. */
static void see_edit(context *now, state *own, const gs_call *edit)
{
    const gradients *of = now->gradients;
    gs_call clip;
    if (!of->held.stepped || (edit->flags & GS_APPROXIMATE_LINE) ||
        loop_edit_meaning(now->loop, of, edit) != EDIT_CLIPS)
        return;
    loop_clip_of(now->loop, of, edit, &clip);
    clip.flags |= edit->detail == GS_EDIT_UNIFORM ? 0 : GS_BY_VALUE;
    see_clip(now, own, &clip);
}

static void count_update(context *now, const watched_clip *clip, unclipped_update update)
{
    evidence *seen = raise_on_step(now, &clip->call, update.step)->evidence;
    seen->why = clip->why;
    seen->threshold = clip->call.flags & GS_BY_VALUE ? NAN : clip->call.clip.threshold;
    seen->above += update.norm > seen->threshold;
    series_add(&seen->applied, update.step, update.norm);
}

static void raise_clip(context *now, watched_clip *clip, double applied)
{
    unclipped_update update = {now->step, applied};
    clip->open = false;
    if (clip->why == UNUSED_PARAMETERS && clip->has_mattered)
        return;
    if (clip->why != UNUSED_PARAMETERS || clip->idle_updates == IDLE_UPDATES) {
        count_update(now, clip, update);
        return;
    }
    clip->idle[clip->idle_updates++] = update;
    for (int i = 0; clip->idle_updates == IDLE_UPDATES && i < IDLE_UPDATES; i++)
        count_update(now, clip, clip->idle[i]);
}

static void see_step(context *now, state *own, const gs_call *step)
{
    uint32_t bit = 1u << now->gradients->slot;
    bool unclipped = !(own->clipped & bit) && !now->gradients->held.unsure && !(step->flags & (GS_SKIPPED | GS_EMPTY));
    for (watched_clip *clip = own->clips; clip < own->clips + WATCHED_CLIPS; clip++) {
        if (clip->open && (clip->holders & bit))
            clip->has_mattered = true;
        if (clip->open && clip->holders && !(clip->holders & bit))
            clip->passed_over |= unclipped;
        else if (clip->open && !clip->holders && unclipped)
            raise_clip(now, clip, step->step.norm);
        else
            clip->open = false;
    }
    own->clipped &= ~bit;
}

static void see_zero(context *now, state *own)
{
    uint32_t bit = 1u << now->gradients->slot;
    own->clipped &= ~bit;
    for (watched_clip *clip = own->clips; clip < own->clips + WATCHED_CLIPS; clip++) {
        if (!clip->open || !(clip->holders & bit) || (clip->holders &= ~bit))
            continue;
        clip->open = false;
        if (clip->passed_over)
            raise_clip(now, clip, NAN);
    }
}

static void on_call(context *now, const gs_call *call)
{
    state *own = now->state;
    gs_call clip;
    if (call->kind == GS_CALL_CLIP && (call->flags & GS_FAILED))
        see_failed_clip(now, call);
    else if (call->kind == GS_CALL_CLIP)
        see_clip(now, own, call);
    else if (now->gradients && call->kind == GS_CALL_EDIT && loop_clip_of(now->loop, now->gradients, call, &clip))
        own->clipped |= 1u << now->gradients->slot;
    else if (now->gradients && call->kind == GS_CALL_EDIT)
        see_edit(now, own, call);
    else if (now->gradients && call->kind == GS_CALL_STEP)
        see_step(now, own, call);
    else if (now->gradients && call->kind == GS_CALL_ZERO && !(call->flags & GS_PARTIAL))
        see_zero(now, own);
}

static void describe_clip(const finding *found, description *out)
{
    static const char *const whys[] = {
        [NO_PARAMETERS] = "It was given no parameters. A generator such as model.parameters() is empty once used.",
        [BEFORE_BACKWARD] = "There are no gradients at that point: they have been cleared, and backward comes later.",
        [ON_OLD_GRADIENTS] = "Backward comes later, so it finds only the gradients that the last update has used.",
        [AFTER_STEP] = "The optimizer had already used the gradients.",
        [UNUSED_PARAMETERS] = "The parameters that it was given are not those that this update uses.",
        [LEFT_TO_LIBRARY] = "Under DeepSpeed this call does nothing, and the engine's config asks for no clip."};
    const evidence *seen = found->evidence;
    say(out, "Why", "%s", whys[seen->why]);
    if (seen->applied.count > 0 && !isnan(seen->threshold) && seen->above == 0)
        say(out, "Damage", "None so far: the gradient norm never passed your threshold of %s.",
            spell_number(seen->threshold).s);
    else if (seen->applied.count > 0 && !isnan(seen->threshold))
        say(out, "Damage", "The optimizer got a median gradient norm of %s, and more than your threshold of %s on %s.",
            spell_number(series_median(&seen->applied)).s, spell_number(seen->threshold).s,
            spell_count(seen->above, "update").s);
    if (seen->why == NO_PARAMETERS)
        text_add(&out->fix, "Keep the parameters in a list, or call model.parameters() anew for each clip.");
    else if (seen->why == UNUSED_PARAMETERS)
        text_add(&out->fix, "Give it the parameters of the optimizer that steps next.");
}

const rule clip_without_effect = {
    .id = "clip-without-effect",
    .severity = SEVERITY_WARNING,
    .group = GROUP_ORDER,
    .summary = "A clip call reached no gradient that the update used",
    .harm = "The run is unclipped while its script says otherwise, until one large batch wrecks it. The clip comes "
            "before backward or after the step, or is given an exhausted generator or the wrong parameters.",
    .quiet_on = "A clip that merely does not bite; a call that only reads the norm; an update that another call clips.",
    .fix = "Clip after backward and the unscale, and before the step.",
    .explained_by = (const char *const[]){"zero-grad-mid-accumulation", "no-gradients", NULL},
    .redundant_if_explained = true,
    .state_size = sizeof(state),
    .evidence_size = sizeof(evidence),
    .updates_in_order = 2,
    .calls = CALL(CLIP) | CALL(EDIT) | CALL(STEP) | CALL(ZERO),
    .on_call = on_call,
    .describe = describe_clip,
};
