#include "analyzer/rules/causes.h"

enum { LEAST_DOUBLINGS = 20 };

/* An fp16 model that starts low, or recovers from a collapse, may double twenty times on its way to a sound scale.
 * None needs one above this: its gradients would be under 1e-5 at their largest. */
static const double HIGHEST_SOUND_SCALE = 0x1p32;

/* Gradients that shrink, as those of a model that has fitted its data, lift a working scale as high as they like.
 * Their scaled norm then stays below this, a thousand times the end of fp16. */
static const double HIGHEST_FP16_NORM = 0x1p26;

typedef struct {
    double base; /* the lowest scale since the last skip; 0 if there is none yet */
    int64_t base_step;
} state;

typedef struct {
    double from, to;
    bool fp16, bf16, zero_gradients;
} evidence;

static void on_tick(context *now, const tick *turn)
{
    state *own = now->state;
    if (turn->skipped || !(own->base > 0) || turn->scale < own->base) {
        *own = (state){turn->skipped ? 0 : turn->scale, turn->step};
        return;
    }
    const loop *seen_in = now->loop;
    bool without_fp16 = seen_in->seen_bf16 && !seen_in->seen_fp16;
    if (!(turn->scale >= ldexp(own->base, LEAST_DOUBLINGS)) || (turn->scale <= HIGHEST_SOUND_SCALE && !without_fp16))
        return;
    double norm = now->record ? now->record->norm_pre_unscale : NAN;
    if (seen_in->seen_fp16 && norm > 0 && norm < HIGHEST_FP16_NORM)
        return;
    finding *found = raise_at(now, NULL);
    evidence *seen = found->evidence;
    found->place.site = process_site(now->process, now->scaler->policy.site);
    *seen = (evidence){seen->from > 0 ? seen->from : own->base, fmax(seen->to, turn->scale), seen_in->seen_fp16,
                       seen_in->seen_bf16, norm == 0};
}

static void describe_runaway(const finding *found, description *out)
{
    const evidence *seen = found->evidence;
    text_add(&out->headline, "the scale rose from %s to %s with no overflow to stop it", spell_scale(seen->from).s,
             spell_scale(seen->to).s);
    if (!found->process->has_calls) {
        text_add(&out->fix, "Scale the loss only in fp16: bf16 and fp32 need no scaler. If this is fp16, find why the "
                            "gradients are zero.");
    } else if (seen->zero_gradients) {
        say(out, "Why", "The gradients are all zero, so no scale can overflow them, and nothing is being learnt.");
        text_add(&out->fix,
                 "Find why the loss gives no gradient: dead units, a saturated output, or a detached tensor.");
    } else if (seen->bf16 && !seen->fp16) {
        say(out, "Why", "The forward pass runs in bf16, which has the range of fp32 and needs no loss scale.");
    } else if (!seen->fp16) {
        say(out, "Why", "No fp16 activation was seen, and only fp16 needs a loss scale. Is autocast on?");
    } else {
        say_cause(out, found);
        if (!borrow_fix(out, found))
            say(out, "Why", "Some layers run in fp16, but the gradients do not pass through them.");
    }
}

const rule scale_runaway = {
    .id = "scale-runaway",
    .severity = SEVERITY_WARNING,
    .group = GROUP_DYNAMICS,
    .summary = "Nothing stops the scale from growing",
    .harm = "Twenty doublings without a skip mean that no gradient is in fp16, or that all are zero. The scale climbs "
            "until fp32 itself overflows, and updates are then skipped for nothing.",
    .quiet_on = "An fp16 run that grows from a low scale to a sound one, or whose scale follows shrinking gradients.",
    .fix = "Use the scaler only with fp16: pass enabled=(dtype == torch.float16) to GradScaler.",
    .explained_by = (const char *const[]){"zero-gradients", "unscale-without-scale", "clip-before-unscale", NULL},
    .faults_the_skips = true,
    .scope = PER_SCALER,
    .state_size = sizeof(state),
    .evidence_size = sizeof(evidence),
    .on_tick = on_tick,
    .describe = describe_runaway,
};
