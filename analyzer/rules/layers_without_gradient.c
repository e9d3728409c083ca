#include "analyzer/engine/rule.h"

enum { MOST_LAYERS = 64, NAMED_LAYERS = 4 }; /* the tracer follows no more than the first */

typedef struct {
    const layer *layers[MOST_LAYERS];
    int count;
    bool in_checkpoint;
} evidence;

typedef struct {
    finding *raised;
} state;

/* A script may hold a layer back for a warm-up, so only a checkpoint's doing is alerted at once. */
static void on_call(context *now, const gs_call *call)
{
    state *own = now->state;
    const layer *cut = process_layer(now->process, call->module);
    if (!cut)
        return;
    finding *found = raise_at(now, NULL);
    evidence *seen = found->evidence;
    if (found->process != now->process || seen->count == MOST_LAYERS)
        return;
    own->raised = found;
    seen->layers[seen->count++] = cut;
    seen->in_checkpoint |= (call->flags & GS_IN_CHECKPOINT) != 0;
    if (!found->place.site && !(call->flags & GS_IN_CHECKPOINT)) /* else the graph was gone before that line */
        found->place.site = process_site(now->process, call->site);
    found->place.layer = seen->layers[0];
    found->first_step = 0;
    found->tentative = !seen->in_checkpoint;
    rest_on(found, seen->in_checkpoint ? NULL
                                       : "That they are meant to be trained, since the optimizer has them. If not, "
                                         "call requires_grad_(False) on them.");
}

static void on_layer_rows(context *now)
{
    finding *found = ((state *)now->state)->raised;
    evidence *seen = found && !found->withdrawn ? found->evidence : NULL;
    for (size_t i = 0; seen && i < now->record->layer_row_count; i++) {
        const tensor *each = now->record->layer_rows[i].tensor;
        int kept = 0;
        for (int j = 0; j < seen->count; j++) {
            if (each->role != ROLE_GRADIENT || seen->layers[j] != each->layer || now->step <= found->last_step)
                seen->layers[kept++] = seen->layers[j];
        }
        seen->count = kept;
        found->withdrawn = kept == 0;
        found->place.layer = seen->layers[0];
    }
}

static void describe_layers(const finding *found, description *out)
{
    const evidence *seen = found->evidence;
    text_add(&out->headline, "%s%s, ", seen->count == MOST_LAYERS ? "at least " : "",
             spell_count(seen->count, "layer").s);
    say_since(out, found, true);
    text *names =
        seen->count > 1 || found->place.site ? say(out, seen->count > 1 ? "Layers" : "Layer", "%s", "") : NULL;
    for (int i = 0; names && i < seen->count && i < NAMED_LAYERS; i++) {
        text_add(names, "%s", i ? ", " : "");
        add_layer_name(names, seen->layers[i]);
    }
    if (seen->count > NAMED_LAYERS)
        text_add(names, " and %d more", seen->count - NAMED_LAYERS);
    if (seen->in_checkpoint) {
        say(out, "Why",
            "They run inside a reentrant checkpoint or another autograd function. That passes gradients to the weights "
            "inside it only if one of its inputs needs a gradient, and none does in the first layer or behind frozen "
            "ones.");
        text_add(&out->fix, "Pass use_reentrant=False to checkpoint(). For a Hugging Face model, give that in "
                            "gradient_checkpointing_kwargs, or call model.enable_input_require_grads(). For another "
                            "function, such as a reversible block, call requires_grad_() on its input. An adjoint "
                            "solver must be given the weights, in adjoint_params.");
    } else {
        say(out, "Why",
            "Their output goes on into layers that learn, or is added to the loss, but the graph is cut on the way.");
    }
}

const rule layers_without_gradient = {
    .id = "layers-without-gradient",
    .severity = SEVERITY_WARNING,
    .group = GROUP_SET_UP,
    .summary = "Trainable layers have a part in the loss, and never get a gradient",
    .harm = "The rest of the model learns, so the loss falls, and nothing shows that these keep their first weights.",
    .quiet_on = "Unused heads, idle experts and poolers; a detached teacher or target network that gives targets or "
                "picks samples, or is in eval mode while the rest trains; layers under no_grad; a weight that the "
                "script detaches or updates by itself; layers that get a gradient later.",
    .fix = "Remove the detach(), .data or copy between these layers and the loss. A threshold or an argmax needs a "
           "straight-through or surrogate gradient. If they first run under no_grad in "
           "the same autocast region, give that region cache_enabled=False.",
    .state_size = sizeof(state),
    .evidence_size = sizeof(evidence),
    .calls = CALL(CUT_LAYER),
    .on_call = on_call,
    .on_layer_rows = on_layer_rows,
    .describe = describe_layers,
};
