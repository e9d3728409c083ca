#include "analyzer/engine/rule.h"

static void on_call(context *now, const gs_call *call)
{
    /* ShardedGradScaler is made for the fp16 gradients that FSDP can keep. */
    if ((call->flags & GS_IN_FP16) && call->scaler != GS_NONE && !now->record->shard)
        attach_error(now, raise_on(now, call), call);
}

static void describe_parameters(const finding *found, description *out)
{
    static const char *const code[] = {
        "for p in model.parameters():", "    if p.requires_grad:", "        p.data = p.data.float()", NULL};
    say(out, "Why",
        "Unscaled gradients underflow in fp16, and small updates vanish when they are added to fp16 weights.");
    if (is_in_c(found))
        text_add(&out->fix, "Keep fp32 master weights for the optimizer, and cast them to fp16 for the forward pass.");
    else
        give_lines(out, code);
}

const rule fp16_params = {
    .id = "fp16-params",
    .severity = SEVERITY_ERROR,
    .group = GROUP_SET_UP,
    .summary = "Parameters that are trained under a scaler are stored in fp16",
    .harm = "Mixed precision needs fp32 master weights. PyTorch raises \"Attempting to unscale FP16 gradients\", and "
            "dropping the unscale to silence that trains on scaled gradients.",
    .quiet_on = "Frozen fp16 weights, as under a LoRA adapter; fp16 copies of fp32 master weights.",
    .fix = "Keep the trained parameters as fp32 master weights, and let autocast compute in fp16. Frozen ones may stay "
           "fp16. Keep the unscale.",
    .updates_in_order = 1,
    .calls = CALL(UNSCALE),
    .on_call = on_call,
    .describe = describe_parameters,
};
