#include "analyzer/engine/rule.h"

/* With no earlier scale to compare, any other initial scale may have been carried over by hand. */
static const double DEFAULT_SCALE = 65536;

typedef struct {
    double last_scale;    /* that any scaler was updated to; 0 if none was */
    int newest_in_use;    /* the highest id of a scaler that has stepped, plus 1 */
    double first_initial; /* the first scaler's initial scale */
    int rebuilds;
    int64_t first_rebuild; /* its step */
    gs_call forgiven;      /* that one, until a second makes it count; else of kind NONE */
    gs_call resume;        /* of kind NONE if none is waiting for its first step. An empty one starts afresh */
} state;

typedef struct {
    bool on_resume;
    double lost, restarted;
} evidence;

static void raise_reset(context *now, const gs_call *culprit, double lost)
{
    *(evidence *)raise_on(now, culprit)->evidence =
        (evidence){culprit->kind == GS_CALL_OPTIMIZER_LOAD, lost, now->scaler->policy.policy.scale};
}

static void see_first_use(context *now, state *own)
{
    const gs_call *made = &now->scaler->policy;
    double initial = made->policy.scale, lost = own->last_scale > 0 ? own->last_scale : now->attempt->previous_scale;
    if (own->first_initial == 0)
        own->first_initial = initial;
    if (made->kind != GS_CALL_SCALER_NEW || now->scaler->scale != initial || now->scaler->ticks > 0)
        return;
    if (own->resume.kind == GS_CALL_OPTIMIZER_LOAD && own->resume.optimizer == now->gradients->id) {
        if (!(own->resume.flags & GS_EMPTY) && (isnan(lost) ? initial == DEFAULT_SCALE : lost != initial))
            raise_reset(now, &own->resume, lost);
    } else if (now->gradients->scaler != GS_NONE && now->gradients->steps > 0 && own->last_scale > 0 &&
               !library_renews_its_scaler(now->loop->library)) {
        /* A scale that has not moved loses only its count towards growth, which matters if that keeps happening. */
        if (own->rebuilds++ == 0 && lost == initial) {
            own->forgiven = *made;
            own->first_rebuild = now->step;
        } else if (lost != initial || initial == own->first_initial) {
            if (own->forgiven.kind != GS_CALL_NONE && own->forgiven.site == made->site)
                raise_on_step(now, &own->forgiven, own->first_rebuild);
            own->forgiven.kind = GS_CALL_NONE;
            raise_reset(now, made, lost);
        }
    }
}

static void on_call(context *now, const gs_call *call)
{
    state *own = now->state;
    if (call->kind == GS_CALL_OPTIMIZER_LOAD) {
        own->resume = *call;
    } else if (call->kind == GS_CALL_UPDATE) {
        own->last_scale = call->flags & GS_FAILED ? own->last_scale : call->update.after;
    } else if (now->gradients && now->scaler) {
        if (call->scaler >= own->newest_in_use && call->scaler < INT32_MAX) {
            see_first_use(now, own);
            own->newest_in_use = call->scaler + 1;
        }
        if (own->resume.optimizer == now->gradients->id)
            own->resume.kind = GS_CALL_NONE;
    }
}

static void describe_reset(const finding *found, description *out)
{
    const evidence *seen = found->evidence;
    bool in_c = is_in_c(found);
    if (seen->on_resume) {
        text_add(&out->headline, "on a resume");
        say(out, "Why", "The optimizer's state was loaded here, and the scaler's was not.");
        text_add(&out->fix, "Put the scaler in the checkpoint, with %s.",
                 in_c ? "gstrace_scaler_save and gstrace_scaler_restore"
                      : "scaler.state_dict() and scaler.load_state_dict()");
    } else {
        text_add(&out->headline, "%s, from step %lld", spell_count(found->count, "time").s,
                 trainer_step_of(found, found->first_step));
        say(out, "Why", "A new scaler was built here for an optimizer that goes on training.");
        text_add(&out->fix, "Build the scaler once, beside the optimizer.");
    }
    if (seen->lost < seen->restarted)
        say(out, "Damage", "The scale was at %s and began again at %s, which may cost %s.", spell_scale(seen->lost).s,
            spell_scale(seen->restarted).s,
            spell_count(llround(fmin(log2(seen->restarted / seen->lost), 300)), "skipped update").s);
    else if (seen->lost > seen->restarted)
        say(out, "Damage", "The scale had grown to %s and began again at %s.", spell_scale(seen->lost).s,
            spell_scale(seen->restarted).s);
    else if (seen->lost == seen->restarted)
        say(out, "Damage",
            "The scale had not moved. But the count towards growth starts over each time, so the scale cannot grow "
            "unless a scaler outlasts its growth interval.");
}

const rule scaler_reset = {
    .id = "scaler-reset",
    .severity = SEVERITY_WARNING,
    .group = GROUP_DYNAMICS,
    .summary = "The scaler's state was lost while training went on",
    .harm = "Each time, the search for the scale starts over with skipped updates, and a scale that needs to grow "
            "never gets there. It happens when the scaler is built anew each epoch, or is not restored on a resume.",
    .quiet_on = "Training afresh, with a new optimizer or one that is reset, as after a search for the learning rate; "
                "a resume that restores the scaler too; a single new scaler while the scale has not moved.",
    .fix = "Build the scaler once, and save and restore it with the optimizer.",
    .faults_the_skips = true,
    .state_size = sizeof(state),
    .evidence_size = sizeof(evidence),
    .calls = CALL(OPTIMIZER_LOAD) | CALL(UPDATE) | CALL(UNSCALE) | CALL(SCALER_STEP),
    .on_call = on_call,
    .describe = describe_reset,
};
