#include "analyzer/engine/rule.h"
#include "analyzer/rules/narrow_advice.h"

#include <math.h>

typedef struct {
    gs_call worst;
} evidence;

static void on_call(context *now, const gs_call *call)
{
    finding *found = raise_at_op(now, call);
    evidence *seen = found->evidence;
    if (found->process == now->process &&
        (seen->worst.kind == GS_CALL_NONE || call->coarse.peak > seen->worst.coarse.peak))
        seen->worst = *call;
}

/* A type holds each whole number up to `exact`, and half as many values in each doubling after that. */
static double share_that_collides(const gs_call *call)
{
    double exact = call->flags & GS_IN_BF16 ? 256 : 2048, peak = call->coarse.peak, spacing = call->coarse.spacing;
    double values = exact + exact / 2 * (log2(spacing) - 1) + (peak - exact * spacing / 2) / spacing;
    return 1 - values / peak;
}

static void describe_positions(const finding *found, description *out)
{
    const gs_call *worst = &((const evidence *)found->evidence)->worst;
    int source = id_in(worst->coarse.source_site);
    const site *at = process_site(found->process, source);
    text *row = say(out, "Values", "The argument of %s %s in %s", found->place.op ? found->place.op : "the op",
                    at ? "comes from a tensor that is" : "is", narrow_type_of(worst));
    if (at && at->within)
        text_add(row, " at %s:%d", base_name(at->within->file), at->within->line);
    else if (at)
        text_add(row, " at %s", spell_line(found, source).s);
    text_add(row, ". That reaches %s, where its values lie %s apart.", spell_number(worst->coarse.peak).s,
             spell_number(worst->coarse.spacing).s);
    if (worst->coarse.spacing > 1)
        say(out, "Damage", "Of the whole numbers up to there, %s collide with another.",
            spell_share(share_that_collides(worst)).s);
    else
        say(out, "Damage", "Such an angle is off by up to half a radian.");
}

const rule coarse_positions = {
    .id = "coarse-positions",
    .severity = SEVERITY_WARNING,
    .group = GROUP_PRECISION,
    .summary = "A sine or cosine was taken of positions that 16 bits cannot tell apart",
    .harm = "bf16 holds whole numbers up to 256, and fp16 up to 2,048. Past that, neighbouring positions or time steps "
            "get the same embedding. It takes --precision to find.",
    .quiet_on = "Whole numbers that the type holds exactly; a sine network's small arguments.",
    .fix = "Keep the positions and their angles in fp32, with autocast off around their product, and cast only the "
           "sines and cosines.",
    .evidence_size = sizeof(evidence),
    .calls = CALL(COARSE),
    .on_call = on_call,
    .describe = describe_positions,
};
