#include "analyzer/engine/rule.h"

static void on_call(context *now, const gs_call *call)
{
    if (call->flags & GS_WITH_CLOSURE)
        attach_error(now, raise_on(now, call), call);
}

static void describe_closure(const finding *found, description *out)
{
    static const char *const code[] = {"scaler.scale(loss_of(batch)).backward()",
                                       "scaler.unscale_(optimizer)",
                                       "scaler.update()",
                                       "if gradients_are_finite():",
                                       "    perturb_weights()",
                                       "    optimizer.zero_grad()",
                                       "    scaler.scale(loss_of(batch)).backward()",
                                       "    restore_weights()",
                                       "    scaler.step(optimizer)",
                                       "    scaler.update()",
                                       "optimizer.zero_grad()",
                                       NULL};
    if (!found->error)
        say(out, "Why",
            "Given by position, it slips past PyTorch's check. It runs after the unscale and the test for "
            "inf, so the optimizer gets its gradients scaled and unchecked.");
    give_lines(out, code);
}

const rule closure_unsupported = {
    .id = "closure-unsupported",
    .severity = SEVERITY_ERROR,
    .group = GROUP_SET_UP,
    .summary = "A closure was given to an enabled scaler",
    .harm = "The scaler cannot unscale or check gradients that are made inside the optimizer's step. PyTorch raises "
            "for closure=, and lets a closure that is given by position through.",
    .quiet_on = "A disabled scaler; the None that Accelerate passes on; a subclass with a step of its own.",
    .fix = "For L-BFGS, train in fp32 or bf16 without a scaler. For a method with two passes, such as SAM, write "
           "them out, each with its own unscale and update.",
    .updates_in_order = 1,
    .calls = CALL(SCALER_STEP),
    .on_call = on_call,
    .describe = describe_closure,
};
