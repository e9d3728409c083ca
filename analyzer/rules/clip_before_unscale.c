#include "analyzer/rules/unscale_advice.h"

/* A threshold that is this small a share of the scale was not multiplied by it, whatever its digits. */
static const double IMPLAUSIBLE_SHARE = 1e-3;
static const double UNLIKELY_SHARE = 0.05;

/* No mask or projection shrinks gradients by as much as a scale from here up. */
static const double LEAST_TELLING_SCALE = 256;

typedef enum {
    ON_SCALED,
    STALE_NORM, /* applied after the unscale, but computed before it */
    STRAY_NORM  /* over parameters too that belong to no optimizer, and so are never unscaled */
} mistake;

typedef struct {
    mistake how;
    gs_call clip; /* of this update, on scaled gradients; of kind NONE if there is none */
    double scale;
    bool divided, mid_group;
    int last_site;
    double last_threshold, last_scale;
    bool stays_put;                /* the threshold has stayed the same through a change of the scale */
    double last_bound, last_ratio; /* of the last edit of unscaled gradients: the norm it left, times the scale */
} state;

typedef struct {
    series truth, seen, asked, got;
    mistake how;
    bool mid_group, by_library, by_hand, is_shared;
} evidence;

/* Only the product is seen. People type round thresholds, and a scale is seldom round in decimal. */
static bool ignores_the_scale(const context *now, const state *own, const gs_call *clip, double scale)
{
    double threshold = clip->clip.threshold, share = threshold / scale;
    if (is_round(threshold, 2) && !is_round(share, 3))
        return true;
    if (is_round(threshold, 1))
        return own->stays_put || share <= IMPLAUSIBLE_SHARE || (share < UNLIKELY_SHARE && !now->loop->reads_scale);
    bool nearer_the_true_norm = clip->clip.after < clip->clip.before / sqrt(scale);
    return !is_round(share, 3) && share < IMPLAUSIBLE_SHARE && (own->stays_put || nearer_the_true_norm);
}

static void suspect(state *own, mistake how, const gs_call *clip, double scale)
{
    own->how = how;
    own->clip = *clip;
    own->scale = scale;
    own->divided = how != ON_SCALED;
}

static bool has_unscaled_gradients(const gradients *of)
{
    return !of->held.unsure && of->held.passes > 0 && of->held.carrying == CARRIES_DIVIDED &&
           of->held.scale >= LEAST_TELLING_SCALE;
}

/* On a clip, GS_MIXED says that it also reached gradients that no optimizer owns. Those of one that has stopped
 * stepping, as after an earlier phase, are no better. One that still steps has a finding of its own. */
static bool counts_stray_gradients(const context *now, const gs_call *clip)
{
    const gradients *of = now->gradients;
    bool has_strays = clip->flags & GS_MIXED;
    for (int slot = 0; slot < now->loop->optimizer_count; slot++) {
        const gradients *other = &now->loop->optimizers[slot];
        if (other == of || other->held.passes + other->held.leftovers == 0)
            continue;
        if (other->stepped_after >= of->stepped_after)
            return false;
        has_strays |= other->held.passes > 0 && other->held.carrying == CARRIES_SCALE;
    }
    return has_strays && has_unscaled_gradients(of) && clip_bit(clip) &&
           clip->clip.seen > clip->clip.before * sqrt(of->held.scale);
}

/* It leaves a norm of the threshold over the scale, whatever the norm was. */
static void see_uniform_edit(const gradients *of, state *own, const gs_call *edit)
{
    double bound = edit->edit.after * of->held.scale;
    bool repeats = nearly(bound, own->last_bound) && !nearly(edit->edit.ratio, own->last_ratio);
    own->last_ratio = edit->edit.ratio;
    own->last_bound = bound;
    if (!repeats || !is_round(bound, 2) || is_round(edit->edit.after, 3) ||
        !(edit->edit.ratio * LEAST_TELLING_SCALE < 1))
        return;
    suspect(own, STALE_NORM, edit, of->held.scale);
    own->clip.clip.threshold = bound;
    own->clip.clip.seen = edit->edit.before * of->held.scale;
}

static void see_clip(context *now, state *own, const gs_call *clip)
{
    double scale = now->gradients->held.scale;
    if (counts_stray_gradients(now, clip))
        suspect(own, STRAY_NORM, clip, scale);
    if (now->gradients->held.carrying != CARRIES_SCALE || !(scale > 1) || (clip->flags & GS_OVERLAP))
        return;
    if (clip->site != own->last_site)
        own->stays_put = false;
    else if (scale != own->last_scale)
        own->stays_put = nearly(clip->clip.threshold, own->last_threshold);
    own->last_site = clip->site;
    own->last_threshold = clip->clip.threshold;
    own->last_scale = scale;
    if (clip_bit(clip) && ignores_the_scale(now, own, clip, scale))
        suspect(own, ON_SCALED, clip, scale);
}

/* An adaptive clip has a bound for each tensor or row. That it ignores the scale shows in its cutting all of it away.
 */
static void see_uneven_edit(const gradients *of, state *own, const gs_call *edit)
{
    if (of->held.unsure || of->held.carrying != CARRIES_SCALE || of->held.scale < LEAST_TELLING_SCALE ||
        !(edit->edit.ratio * of->held.scale < 1))
        return;
    suspect(own, ON_SCALED, edit, of->held.scale);
    own->clip.clip.threshold = NAN;
}

static void raise_clip(context *now, const state *own, const gs_call *step)
{
    const gs_call *clip = &own->clip;
    finding *found = raise_on(now, clip);
    bool knows_the_scale = now->loop->reads_scale || (now->gradients->held.last_flags & GS_BY_HAND);
    bool may_follow_it = own->how == ON_SCALED && knows_the_scale && !own->stays_put;
    rest_on(found, may_follow_it && clip->clip.threshold / own->scale >= UNLIKELY_SHARE
                       ? "That the threshold was typed as it is, since it is a round number. If the script multiplies "
                         "it by the scale, all is well."
                       : NULL);
    evidence *seen = found->evidence;
    double carried = own->how == ON_SCALED ? own->scale : 1;
    bool is_of_a_part = clip->kind == GS_CALL_CLIP && (clip->flags & GS_PARTIAL) && !(clip->flags & GS_BY_VALUE);
    double before = is_of_a_part ? clip->clip.seen : clip->clip.before;
    double after = is_of_a_part ? fmin(before, clip->clip.threshold) : clip->clip.after;
    series_add(&seen->truth, now->step, before / carried);
    series_add(&seen->seen, now->step, own->how == ON_SCALED ? before : clip->clip.seen);
    series_add(&seen->asked, now->step, clip->clip.threshold);
    bool is_managed = library_manages(library_of_step(now->process, step));
    series_add(&seen->got, now->step, is_managed ? now->record->norm_applied : after / carried);
    seen->by_hand = now->gradients->held.division.kind == GS_CALL_EDIT;
    seen->how = own->how;
    seen->is_shared = now->gradients->held.shared_part_divided;
    seen->by_library = loop_scaled_by_library(now->loop, now->gradients);
    seen->mid_group |= own->mid_group;
}

/* A library's own order shows only in the norm that its optimizer got. */
static void see_managed_step(context *now, state *own, const gs_call *step)
{
    const record *update = now->record;
    double scale = now->gradients->held.division.unscale.scale;
    if (own->clip.kind != GS_CALL_NONE || managed_outcome_of(update, step, scale) != CLIPPED_FIRST)
        return;
    gs_call clip = gs_call_of(GS_CALL_CLIP, step->site, 0);
    clip.clip.threshold = update->clip_threshold;
    clip.clip.before = update->norm_pre_unscale;
    clip.clip.after = update->norm_applied * scale;
    suspect(own, ON_SCALED, &clip, scale);
    own->divided = true;
}

static void on_call(context *now, const gs_call *call)
{
    state *own = now->state;
    if (call->kind == GS_CALL_STEP && library_manages(library_of_step(now->process, call)))
        see_managed_step(now, own, call);
    bool pending = own->clip.kind != GS_CALL_NONE;
    gs_call clip;
    if (loop_clip_of(now->loop, now->gradients, call, &clip)) {
        see_clip(now, own, &clip);
    } else if (call->kind == GS_CALL_BACKWARD) {
        own->mid_group = pending;
    } else if (call->kind == GS_CALL_EDIT && call->detail == GS_EDIT_OTHER) {
        see_uneven_edit(now->gradients, own, call);
    } else if (call->kind == GS_CALL_EDIT && call->detail == GS_EDIT_UNIFORM &&
               has_unscaled_gradients(now->gradients)) {
        see_uniform_edit(now->gradients, own, call);
    } else if (call->kind == GS_CALL_UNSCALE || call->kind == GS_CALL_EDIT) {
        own->divided |= call->kind == GS_CALL_UNSCALE ||
                        loop_edit_meaning(now->loop, now->gradients, call) == EDIT_DIVIDES_BY_SCALE;
    } else if (call->kind == GS_CALL_STEP || (call->kind == GS_CALL_ZERO && !(call->flags & GS_PARTIAL))) {
        if (pending && own->divided && call->kind == GS_CALL_STEP && !(call->flags & GS_SKIPPED))
            raise_clip(now, own, call);
        own->clip.kind = GS_CALL_NONE;
    }
}

static const char *library_clip(library trainer)
{
    if (trainer == ACCELERATE_LIBRARY)
        return "Accelerate holds the scaler: clip with accelerator.clip_grad_norm_, under `if "
               "accelerator.sync_gradients:`. It unscales first.";
    if (trainer == FABRIC_LIBRARY)
        return "Fabric holds the scaler: clip with fabric.clip_gradients, which unscales first.";
    if (trainer == MANUAL_LIGHTNING_LIBRARY)
        return "Lightning holds the scaler: clip in on_before_optimizer_step, where it has unscaled.";
    return "A trainer library holds the scaler, so leave the clip to it: give it the threshold, or clip in the hook "
           "that it calls just before the optimizer's step.";
}

static void describe_clip(const finding *found, description *out)
{
    const evidence *seen = found->evidence;
    bool by_value = (found->culprit.flags & GS_BY_VALUE) || found->culprit.detail == GS_EDIT_CLAMPED;
    double truth = series_median(&seen->truth), asked = series_median(&seen->asked), got = series_median(&seen->got);
    double shortfall = (by_value ? truth : fmin(truth, asked)) / got;
    text remark = {0};
    if (!isnan(truth) && isfinite(shortfall))
        text_add(&remark, "%s times too small", spell_number(shortfall).s);
    say_literally(out, "Median gradient norm", "%s", "");
    say_figure(out, "true", truth, "");
    say_figure(out, "seen by the clip", series_median(&seen->seen), "");
    say_figure(out, "you asked for", asked, by_value ? "as the largest value" : "");
    say_figure(out, "optimizer got", got, text_of(&remark));
    text_free(&remark);

    const char *unscale = seen->by_hand    ? "the division by the scale"
                          : is_in_c(found) ? "gstrace_scaler_unscale"
                                           : "scaler.unscale_(optimizer)";
    if (seen->is_shared && seen->how == ON_SCALED)
        say(out, "Why",
            "An unscale_ for another optimizer reaches only some of these gradients. This one needs its own.");
    if (seen->how == STRAY_NORM) {
        say(out, "Why",
            "The clip is also given parameters that are in no optimizer, or in one that no longer steps. Nothing "
            "unscales their gradients, and they make up nearly all of the norm that it sees.");
        text_add(&out->fix, "Clip only the optimizer's parameters. Freeze the others, or add them to the optimizer.");
    } else if (seen->how == STALE_NORM)
        text_add(&out->fix, "Compute the norm that %s uses after %s, not before.",
                 spell_line(found, found->culprit.site).s, unscale);
    else if (clip_is_in_a_hook(&found->culprit))
        text_add(&out->fix,
                 "A gradient hook runs during backward, before any unscale. Call clip_grad_value_ after %s instead.",
                 unscale);
    else if (seen->by_library && !is_in_c(found) && !found->is_trainers_call)
        text_add(&out->fix, "%s%s", seen->mid_group ? "Clip once per update, after the last backward pass. " : "",
                 library_clip(observer_of(out, found)->loop.trainer));
    else if (seen->mid_group)
        text_add(&out->fix, "Clip once per update: after the last backward pass, and after %s.", unscale);
    else
        advise_unscale_first(out, found, seen->by_hand ? "Put" : "Call", unscale);
}

const rule clip_before_unscale = {
    .id = "clip-before-unscale",
    .severity = SEVERITY_ERROR,
    .group = GROUP_ORDER,
    .summary = "Gradients were clipped while they still carried the loss scale",
    .harm = "The clip sees them thousands of times too large, so it always bites, and the unscale then shrinks them "
            "again. SGD all but stops; Adam hides it until its epsilon takes over.",
    .quiet_on =
        "A threshold that is multiplied by the current scale; max_norm=inf to read the norm; a disabled scaler.",
    .fix = "Call scaler.unscale_(optimizer) before clipping.",
    .scope = PER_OPTIMIZER,
    .state_size = sizeof(state),
    .evidence_size = sizeof(evidence),
    .updates_in_order = 1,
    .calls = CALL(CLIP) | CALL(EDIT) | CALL(BACKWARD) | CALL(UNSCALE) | CALL(STEP) | CALL(ZERO),
    .on_call = on_call,
    .describe = describe_clip,
};
