#include "analyzer/rules/origin_common.h"

typedef enum {
    IN_BAD_STEP,
    AFTER_THE_TEST,
    IN_THE_OPTIMIZER,
    BY_INVERSE_SCALE,
    BY_RATE,
    IN_SOUND_STEP,
    IN_FORWARD,
    IN_USED_BUFFER,
    UNSEEN,
    AT_THE_START,
    BY_ROUTINE_SCAN
} manner;

/* The last applied update whose gradients or learning rate were not finite. */
typedef struct {
    bool happened, by_rate;
    int64_t step;
    double scale;
    const origin *origin;
    gs_call test; /* the unscale that had found the gradients finite; or of kind NONE */
} bad_update;

typedef struct {
    bad_update bad;
    double greatest_norm; /* of the finite gradients that were applied */
    uint64_t rates_known; /* a bit for each optimizer; a trace cannot tell a rate of NaN from one that is unknown */
    finding *passing;     /* of a buffer that has done no harm so far, and that the next batches may overwrite */
} state;

typedef struct {
    manner how;
    int64_t step;
    double tensors;
    int test_site;
    double greatest_norm;
    bool is_past_the_end; /* `step` was never made */
} evidence;

static const double ROOT_OF_FP32_MAX = 1.8e19;

enum { SCAN_LAG = 3 };       /* steps from a bad update to the scan that finds its damage, with a device backend */
enum { HEALING_STEPS = 32 }; /* by when the tracer has looked at a bad buffer again, however far its device lags */

/* A batch that the script has dropped, or raised on, is no update's cause. */
static const origin *bad_batch_of(const context *now)
{
    const origin *found = now->cause;
    for (size_t i = 0; !found && i < now->record->call_count; i++) {
        const gs_call *each = &now->record->calls[i];
        if (each->kind == GS_CALL_ORIGIN && !(each->flags & GS_IN_EVALUATION))
            found = process_origin(now->process, each->detail);
    }
    return found;
}

static manner manner_of(const context *now, const bad_update *own, const gs_call *call, const origin *born)
{
    const origin *batch = bad_batch_of(now);
    if (born->tensor && born->tensor->role == ROLE_BUFFER)
        return !batch || batch->phase == PHASE_BACKWARD ? BY_ROUTINE_SCAN : batch == born ? IN_USED_BUFFER : IN_FORWARD;
    if (own->happened && now->step - own->step <= SCAN_LAG)
        return own->by_rate                     ? BY_RATE
               : own->scale <= FATAL_SCALE      ? BY_INVERSE_SCALE
               : own->test.kind == GS_CALL_NONE ? IN_BAD_STEP
               : own->test.flags & GS_IN_SCALER ? IN_THE_OPTIMIZER
                                                : AFTER_THE_TEST;
    if (call->flags & GS_AFTER_STEP)
        return IN_SOUND_STEP;
    return now->step == 0 ? AT_THE_START : now->cause ? UNSEEN : BY_ROUTINE_SCAN;
}

static void see_state(context *now, state *all, const gs_call *call, const origin *born)
{
    const bad_update *own = &all->bad;
    finding *found = raise_at_origin(now, born);
    if (found->count > 1 || found->process != now->process)
        return;
    manner how = manner_of(now, own, call, born);
    *(evidence *)found->evidence = (evidence){how, how <= BY_RATE ? own->step : now->step, call->state.tensors,
                                              own->test.site, .greatest_norm = all->greatest_norm};
    found->runaway = runaway_in(now->loop);
    evidence *seen = found->evidence;
    seen->is_past_the_end = now->record->optimizer == GS_NONE && now->step > 0;
    found->first_step = seen->step;
    found->tentative = how == IN_FORWARD;
    all->passing = found->tentative ? found : all->passing;
    const origin *source = how == IN_BAD_STEP ? own->origin : how == IN_FORWARD ? bad_batch_of(now) : NULL;
    found->cause_origin = source && source->phase != PHASE_STATE ? source : NULL;
}

static gs_call passed_test(const context *now, const gs_call *step)
{
    const gs_call *test = now->gradients ? &now->gradients->held.division : NULL;
    bool has_passed = test && test->kind == GS_CALL_UNSCALE && !(test->flags & GS_NONFINITE);
    return has_passed && (step->flags & GS_IN_SCALER) ? *test : (gs_call){0};
}

static void see_applied_step(const context *now, state *own, const gs_call *call)
{
    uint64_t bit = (uint64_t)1 << ((unsigned)call->optimizer % 64);
    bool has_rate = isfinite(now->record->learning_rate), bad_gradients = call->flags & GS_NONFINITE;
    bool bad_rate = !has_rate && (own->rates_known & bit);
    own->greatest_norm = bad_gradients ? own->greatest_norm : fmax(own->greatest_norm, call->step.norm);
    own->rates_known |= has_rate ? bit : 0;
    if ((bad_gradients || bad_rate) && !(own->bad.happened && now->step - own->bad.step <= SCAN_LAG))
        own->bad =
            (bad_update){true, !bad_gradients, now->step, now->record->scale, now->cause, passed_test(now, call)};
}

static void confirm(state *own)
{
    if (own->passing)
        own->passing->tentative = false;
    own->passing = NULL;
}

static void on_call(context *now, const gs_call *call)
{
    state *own = now->state;
    if (call->kind == GS_CALL_STATE_HEALED) {
        withdraw_tentative(now);
        own->passing = NULL;
        return;
    }
    if (call->kind == GS_CALL_STEP) {
        if (own->passing && now->step - own->passing->first_step > HEALING_STEPS)
            confirm(own);
        if (!(call->flags & (GS_SKIPPED | GS_FAILED)))
            see_applied_step(now, own, call);
        return;
    }
    const origin *born = origin_of_phase(now, call, PHASE_STATE);
    if (born && call->kind == GS_CALL_ORIGIN)
        confirm(own);
    if (born && call->kind == GS_CALL_STATE) {
        see_state(now, own, call, born);
    } else if (born && !(call->flags & GS_IN_EVALUATION)) { /* a forward pass that it has spoilt */
        finding *found = raise_at(now, NULL);
        if (!found->origin) {
            found->origin = born;
            found->place = (place){.layer = born->layer, .is_coarse = true};
            *(evidence *)found->evidence = (evidence){now->step == 0 ? AT_THE_START : UNSEEN, now->step, .tensors = 1};
        }
    }
}

static void advise_on_gradients(const finding *found, description *out)
{
    const evidence *seen = found->evidence;
    if (seen->how == IN_BAD_STEP)
        text_add(&out->fix, "Skip updates whose gradients are not finite, as a loss scaler does.");
    else if (seen->how == IN_THE_OPTIMIZER)
        text_add(&out->fix,
                 "Look at what the optimizer or its hooks write into the gradients. What it takes from backward "
                 "hooks, as Opacus does, is neither unscaled nor tested: train in bf16, without a scaler.");
    else if (seen->how == AFTER_THE_TEST)
        text_add(
            &out->fix,
            "Look at what changes them between %s and the step. One clip over several optimizers' parameters "
            "hands an overflow in one to all: clip each optimizer's own, or use one optimizer with several groups.",
            spell_line(found, seen->test_site).s);
}

/* The other manners show a mechanism of their own. */
static bool follows_runaway(const finding *found)
{
    const evidence *seen = found->evidence;
    return found->runaway.happened && !reported_cause(found) &&
           (seen->how == IN_BAD_STEP || seen->how == IN_FORWARD || seen->how == BY_ROUTINE_SCAN);
}

static void describe_state(const finding *found, description *out)
{
    static const char *const whys[] = {
        [IN_BAD_STEP] = "In that step the optimizer applied gradients that held inf or NaN, and nothing skipped them.",
        [AFTER_THE_TEST] = "In that step the gradients were finite when the scaler tested them, in its unscale, and "
                           "held inf or NaN by the time of the update. The scaler does not test again.",
        [IN_THE_OPTIMIZER] = "In that step the gradients passed the scaler's test, and the optimizer's own step then "
                             "put inf or NaN into them.",
        [BY_INVERSE_SCALE] =
            "In that step the scale was so low that 1/scale was inf. The gradients passed the test for "
            "inf, which comes first, and were then multiplied by it.",
        [BY_RATE] = "In that step the learning rate was not finite.",
        [IN_SOUND_STEP] = "It was found right after that step, whose gradients were finite.",
        [IN_FORWARD] =
            "A forward pass updates running statistics and queues even if its update is skipped. Whatever reads "
            "them gives NaN from then on: for a batch norm, that is evaluation.",
        [IN_USED_BUFFER] = "No inf or NaN was seen to come into this layer. The code that updates this buffer has "
                           "written it, in that step or shortly before. If that is the layer's own arithmetic, as with "
                           "the variance of one sample, --watch-steps around that step names the op.",
        [UNSEEN] = "No update was seen to apply bad gradients: the optimizer's own arithmetic or the script has "
                   "written it, in that step or shortly before.",
        [AT_THE_START] = "It was there before the first update, so it came from the initialisation or a checkpoint. "
                         "Some layers initialise themselves from the first batch.",
        [BY_ROUTINE_SCAN] = "No inf or NaN in a loss or a gradient gave it away. State is scanned only now and then, "
                            "so it may have been written long before."};
    const evidence *seen = found->evidence;
    const tensor *bad = found->origin->tensor;
    if (seen->how == BY_ROUTINE_SCAN && seen->is_past_the_end)
        text_add(&out->headline, "found after step %lld", trainer_step_of(found, seen->step - 1));
    else
        text_add(&out->headline, "%s step %lld", seen->how == BY_ROUTINE_SCAN ? "found at" : "since",
                 trainer_step_of(found, seen->step));
    text *why = say(out, "Why", "%s", whys[seen->how]);
    if (seen->tensors > 1)
        text_add(why, " %s are affected.", spell_count((int64_t)fmin(seen->tensors, 1e9), "tensor").s);

    if (bad && bad->role == ROLE_OPTIMIZER && seen->how > BY_RATE && seen->greatest_norm > ROOT_OF_FP32_MAX) {
        text_add(why, " The gradients' norm had reached %s, and the square of so large a number overflows fp32.",
                 spell_number(seen->greatest_norm).s);
        if (found->runaway.happened)
            advise_on_runaway(out, found);
        else
            text_add(&out->fix, "Find what makes the loss so large, such as inputs that are not normalised.");
    } else if (follows_runaway(found))
        advise_on_runaway(out, found);
    else if (seen->how == IN_FORWARD)
        text_add(&out->fix, "Keep the bad batch out, and restore or reset %s.",
                 seen->tensors > 1 ? "this buffer and the others that it spoilt" : "this buffer");
    else if (seen->how == BY_RATE)
        text_add(&out->fix, "Repair the schedule, which may have run past its last step or divided by zero.");
    else if (seen->how == AT_THE_START)
        text_add(&out->fix, "Repair the code that initialises this tensor, or load a sound checkpoint.");
    else if (seen->how >= IN_SOUND_STEP && bad && bad->is_fp16 && bad->role != ROLE_BUFFER)
        text_add(&out->fix,
                 "Keep %s in fp32. In fp16, Adam's epsilon and its squared gradients are zero, "
                 "and it divides by them.",
                 seen->tensors > 1 ? "the trained weights" : "this parameter");
    else if (seen->how == UNSEEN && is_in_c(found))
        text_add(&out->fix, "Check that the weights are left alone when gstrace_scaler_step returns false. If they "
                            "are, find what else writes to that tensor.");
    else if (!borrow_fix(out, found))
        advise_on_gradients(found, out);
    if (out->fix.count > 0 && seen->how != IN_FORWARD && seen->how != BY_ROUTINE_SCAN && seen->step > 0 &&
        !advise_resuming_before_runaway(out, found))
        text_add(&out->fix, " Resume from before step %lld.",
                 trainer_step_of(found, seen->step - (seen->how == UNSEEN && seen->step > 1)));
}

const rule nonfinite_state = {
    .id = "nonfinite-state",
    .severity = SEVERITY_ERROR,
    .group = GROUP_ORIGIN,
    .summary = "A weight, buffer or optimizer state became inf or NaN",
    .harm = "The damage is permanent: no skip undoes it, and every later checkpoint holds it.",
    .quiet_on = "A buffer that holds -inf as a mask, that was not finite from the start, or that is overwritten before "
                "it spoils another batch.",
    .fix = "Find what writes to that tensor, and resume from an earlier checkpoint.",
    .explained_by = (const char *const[]){DESTRUCTIVE_MISTAKES, "fp16-params", "death-spiral", NULL},
    .state_size = sizeof(state),
    .evidence_size = sizeof(evidence),
    .calls = CALL(STEP) | CALL(STATE) | CALL(STATE_HEALED) | CALL(ORIGIN),
    .on_call = on_call,
    .describe = describe_state,
};
