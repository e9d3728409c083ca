#include "analyzer/engine/rule.h"
#include "analyzer/rules/causes.h"
#include "analyzer/rules/narrow_advice.h"

#include <math.h>

typedef struct {
    gs_call worst;
} evidence;

static double share_of(const gs_call *call)
{
    return call->absorbed.bad / call->absorbed.count;
}

static void on_call(context *now, const gs_call *call)
{
    if (call->kind == GS_CALL_PRECISION) {
        if (call->flags & GS_OPAQUE)
            leave_unchecked(now, "--precision could not see compiled code",
                            "--precision cannot see the ops that torch.compile has taken in. Add --no-compile.");
        return;
    }
    finding *found = raise_at_op(now, call);
    evidence *seen = found->evidence;
    if (found->process == now->process && (seen->worst.kind == GS_CALL_NONE || share_of(call) > share_of(&seen->worst)))
        seen->worst = *call;
}

static void describe_overflow(const finding *found, description *out)
{
    const gs_call *worst = &((const evidence *)found->evidence)->worst;
    const char *op = found->place.op ? found->place.op : "the op",
               *end = process_text(found->process, id_in(worst->absorbed.end_op));
    word line = spell_line(found, id_in(worst->absorbed.end_site));
    text *row = say(out, "Values", "%s passed 65,504", op);
    if (!isnan(worst->absorbed.input_peak))
        text_add(row, " on inputs of up to %s", spell_number(worst->absorbed.input_peak).s);
    text_add(row, ".");
    if (worst->flags & GS_TO_HOST)
        row = say(out, "Damage", "The script read the inf as a number, at %s.", line.s);
    else
        row = say(out, "Damage", "%s at %s then gave a finite and wrong result for it, such as 0.", end ? end : "An op",
                  line.s);
    if (worst->absorbed.count > 1 && !isnan(share_of(worst)))
        text_add(row, " That hit up to %s of its %s values (%s).", spell_number(worst->absorbed.bad).s,
                 spell_number(worst->absorbed.count).s, spell_share(share_of(worst)).s);
    text_add(&out->fix,
             "Call .float() on the arguments of this %s, and stay in fp32 up to %s. For a matrix product, turn "
             "autocast off there too.",
             op, line.s);
}

const rule absorbed_overflow = {
    .id = "absorbed-overflow",
    .severity = SEVERITY_WARNING,
    .group = GROUP_PRECISION,
    .summary = "An fp16 op overflowed, and the inf vanished before it could show as a NaN",
    .harm = "A division by it gives 0, so a norm wipes out its largest tokens, or a box never counts. The loss stays "
            "finite. It takes --precision to find.",
    .quiet_on = "Inf that ends in a clamp, a softmax, a mask, a maximum, an activation that saturates, or a test for "
                "finiteness.",
    .fix = "Compute in fp32 from the op that overflows up to the one that divides by it.",
    .explained_by = (const char *const[]){"nonfinite-forward", "nonfinite-state", DESTRUCTIVE_MISTAKES, NULL},
    .redundant_if_explained = true,
    .evidence_size = sizeof(evidence),
    .calls = CALL(ABSORBED) | CALL(PRECISION),
    .on_call = on_call,
    .describe = describe_overflow,
};
