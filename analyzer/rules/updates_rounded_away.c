#include "analyzer/engine/analysis.h"
#include "analyzer/rules/narrow_advice.h"

#include <math.h>

/* Of the elements that were due to move, a fault loses three quarters, and stochastic rounding under a quarter. A small
 * sample must pass that by so many times the root of its size, which chance does once in 100,000. */
static const double LOST_SHARE = 0.5, SHARE_BY_CHANCE = 0.3, BEYOND_CHANCE = 1.75;
static const double LEAST_DUE_SHARE = 0.1;

enum { COUNTED_TENSORS = 32 }; /* the tracer records no more at once */

typedef struct {
    gs_call worst;
    int64_t step;
    int tensors, most_tensors; /* at that step, and at any */
} evidence;

static double share_of(const gs_call *call)
{
    return call->shadow.lost / call->shadow.due;
}

/* Weights say more than an optimizer's state does. */
static bool is_worse(const gs_call *call, const gs_call *than)
{
    int order = (int)(than->flags & GS_OF_OPTIMIZER) - (int)(call->flags & GS_OF_OPTIMIZER);
    return order ? order > 0 : call->shadow.lost / call->shadow.sampled > than->shadow.lost / than->shadow.sampled;
}

static void on_call(context *now, const gs_call *call)
{
    double due = call->shadow.due, lost = call->shadow.lost;
    if (!(due >= LEAST_DUE_SHARE * call->shadow.sampled && lost >= LOST_SHARE * due &&
          lost >= SHARE_BY_CHANCE * due + BEYOND_CHANCE * sqrt(due)))
        return;
    place where = {.site = process_site(now->process, call->site)};
    finding *found = NULL;
    for (size_t i = 0; i < now->analysis->findings.count; i++) {
        finding *each = now->analysis->findings.items[i];
        found = each->rule == now->rule && same_site(each->place.site, where.site) ? each : found;
    }
    context at = *now; /* what is seen as the run ends belongs to its last update */
    at.step -= now->record->optimizer == GS_NONE && now->step > 0;
    found = raise_at(&at, found ? &found->place : &where);
    evidence *seen = found->evidence;
    if (found->process != now->process)
        return;
    seen->tensors = seen->step == now->step ? seen->tensors + 1 : 1;
    seen->most_tensors = seen->tensors > seen->most_tensors ? seen->tensors : seen->most_tensors;
    seen->step = now->step;
    if (seen->worst.kind == GS_CALL_NONE || is_worse(call, &seen->worst)) {
        seen->worst = *call;
        found->place = (place){where.site, process_layer(now->process, call->module),
                               process_text(now->process, id_in(call->shadow.op)), false};
    }
}

static void describe_updates(const finding *found, description *out)
{
    const evidence *seen = found->evidence;
    const gs_call *worst = &seen->worst;
    const char *name = process_text(found->process, worst->detail);
    text_add(&out->headline, "in %s%s, seen at step %lld", seen->most_tensors >= COUNTED_TENSORS ? "at least " : "",
             spell_count(seen->most_tensors, "tensor").s, trainer_step_of(found, found->first_step));
    text *row =
        say(out, "Damage", "In %s steps, %s of the %s %s", spell_number(worst->shadow.steps).s,
            spell_share(worst->shadow.due / worst->shadow.sampled).s, narrow_type_of(worst), name ? name : "tensor");
    if (found->place.layer) {
        text_add(row, " of ");
        add_layer_name(row, found->place.layer);
    }
    text_add(row,
             " should have moved, and %s of those elements stayed behind: each update was under half the distance to "
             "the next value.",
             spell_share(share_of(worst)).s);
    if (worst->flags & GS_OF_OPTIMIZER)
        text_add(&out->fix, "Keep the optimizer's state in fp32. PyTorch's own takes the type of the weights, so keep "
                            "those in fp32, and let autocast compute in 16 bits.");
}

const rule updates_rounded_away = {
    .id = "updates-rounded-away",
    .severity = SEVERITY_WARNING,
    .group = GROUP_PRECISION,
    .summary = "Updates of 16-bit weights, averages or optimizer state rounded to nothing",
    .harm = "The tensor stands still while every update counts as applied. It takes --precision, and 16 steps or more, "
            "to find.",
    .quiet_on = "Master copies in fp32; Kahan sums; stochastic rounding.",
    .fix = "Keep this tensor in fp32, and let autocast compute in 16 bits. Or update an fp32 master copy, and copy "
           "that into it.",
    .evidence_size = sizeof(evidence),
    .calls = CALL(SHADOW),
    .on_call = on_call,
    .describe = describe_updates,
};
