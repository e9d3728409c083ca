#include "analyzer/engine/rule.h"

typedef struct {
    uint64_t stale_pass; /* the last that went through an old cast */
    bool has_raised;
} state;

/* In a GAN, one region around an iteration gives the generator's pass old casts of the critic. No step uses those. */
static void on_call(context *now, const gs_call *call)
{
    state *own = now->state;
    const gradients *of = now->gradients;
    if (call->kind == GS_CALL_OLD_CAST) {
        own->stale_pass = now->loop->pass_count + 1;
        return;
    }
    if (own->stale_pass == 0 || of->held.passes == 0)
        return;
    if (own->stale_pass >= of->held.first_pass && own->stale_pass <= of->held.last_pass)
        own->has_raised = raise_on(now, call);
    else if (own->stale_pass < of->held.first_pass && !own->has_raised)
        leave_unjudged(now, "In one autocast region, a model was updated and then ran on its casts from before that, "
                            "as a GAN's critic does for the generator. Whether that lag of one update matters was "
                            "not judged. cache_enabled=False removes it.");
}

static void describe_cache(const finding *found, description *out)
{
    say(out, "Why",
        "This step runs inside an autocast region that goes on into the next forward pass. Autocast casts each "
        "weight once in a region, so the layers go on computing with the weights that they had when it began. "
        "A region with enabled=False also keeps the casts of those inside it.");
    if (found->is_trainers_call)
        text_add(&out->fix, "The library makes the whole loop, so give the region around it cache_enabled=False. Or "
                            "remove that region, so that the only one is inside the model's forward.");
    else
        text_add(
            &out->fix,
            "Put only the forward pass and the loss under autocast, and leave %s outside every region, disabled ones "
            "too. Or call torch.clear_autocast_cache() after it.",
            spell_line(found, found->culprit.site).s);
}

const rule stale_autocast_cache = {
    .id = "stale-autocast-cache",
    .severity = SEVERITY_ERROR,
    .group = GROUP_SET_UP,
    .summary = "Forward passes used casts of the weights from before the last update",
    .harm = "One autocast region spans several updates. The loss stands still while the weights move on gradients "
            "that no longer belong to them.",
    .quiet_on = "A region around one iteration; cache_enabled=False; weights that are stored in 16 bits.",
    .fix = "End the autocast region before the step.",
    .scope = PER_OPTIMIZER,
    .state_size = sizeof(state),
    .calls = CALL(OLD_CAST) | CALL(STEP),
    .on_call = on_call,
    .describe = describe_cache,
};
