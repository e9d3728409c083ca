#include "analyzer/engine/rule.h"

#include <ctype.h>
#include <string.h>

typedef struct {
    bool forward_failed; /* in this update */
    bool raised;
    bool saw_overflow; /* since the last pass, the script has had a look at gradients that were not finite */
    bool was_handled;  /* and the scaler has skipped them */
} state;

typedef struct {
    double scale;
    bool is_in_backward;
} evidence;

/* So "isinf" and "NaNs" count, and "info" does not. */
static bool ends_a_word_with(const char *words, const char *sign)
{
    for (const char *at = words; at && (at = strcasestr(at, sign)); at++) {
        const char *next = at + strlen(sign);
        if (!islower((unsigned char)next[*next == 's']))
            return true;
    }
    return false;
}

static bool speaks_of_overflow(const char *words)
{
    static const char *const stems[] = {"finite", "infinit", "overflow", "underflow"};
    bool speaks = ends_a_word_with(words, "nan") || ends_a_word_with(words, "inf");
    for (size_t i = 0; words && i < COUNT_OF(stems); i++)
        speaks |= strcasestr(words, stems[i]) != NULL;
    return speaks;
}

/* As in a hook, or in an ODE solver that runs backward. What it looked at was not seen. */
static bool is_in_backward(const gs_call *crash, const gs_call *backward)
{
    return backward && (backward->flags & GS_FAILED) && backward->detail == crash->detail;
}

/* The first updates often overflow, so a script that raises after the step may well have another reason. */
static bool is_own_check(const context *now, const state *own, const gs_call *crash, const gs_call *backward)
{
    if (crash->kind != GS_CALL_CRASH || !(crash->flags & GS_DIRECT) || own->raised)
        return false;
    const site *at = process_site(now->process, crash->site);
    bool says_so =
        speaks_of_overflow(process_text(now->process, crash->detail)) || speaks_of_overflow(at ? at->source : NULL);
    return is_in_backward(crash, backward) ? says_so : own->saw_overflow && (!own->was_handled || says_so);
}

static void on_call(context *now, const gs_call *call)
{
    state *own = now->state;
    const pass *last = loop_pass(now->loop, now->loop->pass_count);
    const gs_call *backward = call->kind == GS_CALL_BACKWARD ? call : last ? &last->call : NULL;
    if (call->kind == GS_CALL_BACKWARD || call->kind == GS_CALL_FORWARD) {
        own->forward_failed &= !own->was_handled;
        own->saw_overflow = own->was_handled = false;
    }
    own->forward_failed |= call->kind == GS_CALL_BACKWARD && (call->flags & GS_NONFINITE);
    own->saw_overflow |= (call->kind == GS_CALL_READ || call->kind == GS_CALL_CLIP) && (call->flags & GS_NONFINITE);
    own->was_handled |= call->kind == GS_CALL_STEP;
    if (((call->flags & GS_FAILED) && (call->flags & GS_ON_NONFINITE)) || is_own_check(now, own, call, backward)) {
        if (own->forward_failed || !backward || backward->scaler == GS_NONE || !(backward->backward.scale > 1))
            return;
        finding *found = raise_on(now, call);
        found->tentative = own->raised = true;
        *(evidence *)found->evidence =
            (evidence){backward->backward.scale, call->kind == GS_CALL_CRASH && is_in_backward(call, backward)};
        attach_error(now, found, call);
        return;
    }
    bool disproved = call->kind == GS_CALL_ORIGIN && !(call->flags & GS_IN_EVALUATION) &&
                     is_incurable(process_origin(now->process, call->detail));
    if (own->raised && (disproved || call->kind == GS_CALL_STEP || call->kind == GS_CALL_BACKWARD)) {
        withdraw_tentative(now);
        own->raised = false;
    }
    own->forward_failed |= disproved;
}

static void describe_abort(const finding *found, description *out)
{
    say(out, "Why",
        "The forward pass was finite and the scale was %s, so this overflow is presumed routine: the "
        "scaler would have skipped the update and backed off. The run ended before that could be proved.",
        spell_scale(((const evidence *)found->evidence)->scale).s);
    if (((const evidence *)found->evidence)->is_in_backward) {
        text_add(&out->fix, "The check is inside the backward pass. If it is yours, remove it: the scaler skips such "
                            "updates. If it is a library's, as an adaptive ODE solver's, choose a method without one, "
                            "or keep the scale lower, with a smaller init_scale and a growth_interval beyond the run.");
        return;
    }
    text_add(&out->fix, "%s. If the overflows then go on, gstrace will name their origin.",
             is_in_c(found)                        ? "Do not end the run here: let the scaler skip the update"
             : found->culprit.kind == GS_CALL_CLIP ? "Remove error_if_nonfinite=True"
             : found->culprit.kind == GS_CALL_CRASH
                 ? "Remove this check, or have it count or log in place of raising: the scaler skips such updates"
                 : "Turn anomaly detection off");
}

const rule abort_on_routine_overflow = {
    .id = "abort-on-routine-overflow",
    .severity = SEVERITY_ERROR,
    .group = GROUP_SET_UP,
    .summary = "A check for inf and NaN ended the run on an overflow that the scaler would have skipped",
    .harm = "A dynamic scale finds its level by overflowing now and then, so error_if_nonfinite, anomaly mode and a "
            "check of the script's own "
            "kill every healthy fp16 run sooner or later.",
    .quiet_on = "A loss that was not finite; a scale of 1 or less; a script that catches the exception and goes on.",
    .fix = "Under a scaler, do not raise on gradients that are not finite: it skips them.",
    .state_size = sizeof(state),
    .evidence_size = sizeof(evidence),
    .updates_in_order = 1,
    .calls = CALL(BACKWARD) | CALL(CLIP) | CALL(STEP) | CALL(ORIGIN) | CALL(FORWARD) | CALL(READ) | CALL(CRASH),
    .on_call = on_call,
    .describe = describe_abort,
};
