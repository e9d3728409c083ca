#include "analyzer/engine/library_advice.h"

#include <string.h>

typedef enum { REPLACES, ADDS_IN_FP16 } manner;

static const struct {
    library holder;
    manner manner;
    const char *id, *fix;
} advice[] = {
    {DEEPSPEED_LIBRARY, REPLACES, "clip-before-unscale",
     "Leave the clip to DeepSpeed: set \"gradient_clipping\" in its config, and remove any clip of your own. If this "
     "line is the engine's step, DeepSpeed itself clips first, as ZeRO does under \"torch_autocast\" in fp16: use "
     "\"fp16\": {\"enabled\": true} or bf16 in its place, or set \"gradient_clipping\": 0."},
    {DEEPSPEED_LIBRARY, REPLACES, "clip-without-effect",
     "Set \"gradient_clipping\" in DeepSpeed's config, or \"auto\" under Hugging Face Trainer. No other clip reaches "
     "the gradients that it keeps."},
    {DEEPSPEED_LIBRARY, REPLACES, "clip-mid-accumulation",
     "Set \"gradient_clipping\" in DeepSpeed's config, and remove this clip."},
    {DEEPSPEED_LIBRARY, REPLACES, "unscale-without-scale",
     "Run backward with engine.backward(loss). If this line does, this release of DeepSpeed leaves the loss unscaled "
     "at this ZeRO stage: set another \"stage\" under \"zero_optimization\", or use bf16."},
    {DEEPSPEED_LIBRARY, REPLACES, "step-with-scaled-grads",
     "DeepSpeed did not divide by the scale in this setup. Use \"fp16\": {\"enabled\": true} with no other scaler, or "
     "bf16."},
    {DEEPSPEED_LIBRARY, REPLACES, "double-scale", "Give engine.backward the plain loss: the engine scales it."},
    {DEEPSPEED_LIBRARY, REPLACES, "zero-grad-mid-accumulation",
     "Remove this call: engine.step() clears the gradients after each update."},
    {DEEPSPEED_LIBRARY, REPLACES, "missing-zero-grad",
     "This release of DeepSpeed does not clear the gradients in this setup. Call engine.zero_grad() after each step at "
     "which engine.is_gradient_accumulation_boundary() was true."},
    {DEEPSPEED_LIBRARY, REPLACES, "accumulation-not-averaged",
     "Set \"gradient_accumulation_steps\" to the number of microbatches, and let engine.backward divide by it. If it "
     "is told not to, with scale_wrt_gas=False, divide each loss yourself."},
    {DEEPSPEED_LIBRARY, REPLACES, "accumulation-averaged-twice",
     "Give engine.backward the undivided loss: it divides by \"gradient_accumulation_steps\" itself."},
    {DEEPSPEED_LIBRARY, REPLACES, "scheduler-on-skipped-step",
     "Give the scheduler to deepspeed.initialize as lr_scheduler, or step it only if engine.was_step_applied()."},
    {DEEPSPEED_LIBRARY, ADDS_IN_FP16, "death-spiral",
     "In DeepSpeed's config, \"loss_scale\": 0 under \"fp16\" is a dynamic scale, and \"min_loss_scale\" is its floor. "
     "A fixed scale only silences the error: the updates are still skipped."},
    {DEEPSPEED_LIBRARY, ADDS_IN_FP16, "excess-skips",
     "In DeepSpeed's config, under \"fp16\": \"loss_scale_window\" is the growth interval, and \"loss_scale\": 0 is a "
     "dynamic scale."},
    {DEEPSPEED_LIBRARY, ADDS_IN_FP16, "scale-ratchet",
     "In DeepSpeed's config, under \"fp16\": \"consecutive_hysteresis\": true lets a lone overflow pass, and "
     "\"loss_scale_window\" is the growth interval. ZeRO stops the run at \"min_loss_scale\"."},
    {DEEPSPEED_LIBRARY, REPLACES, "gradient-underflow",
     "In DeepSpeed's config, under \"fp16\": set \"loss_scale\": 0 and raise \"initial_scale_power\". Or train with "
     "\"bf16\": {\"enabled\": true}."},
    {DEEPSPEED_LIBRARY, ADDS_IN_FP16, "nonfinite-forward",
     "Under DeepSpeed's \"fp16\" every layer runs in fp16; \"bf16\": {\"enabled\": true} has the range of fp32."},

    {MEGATRON_LIBRARY, REPLACES, "unscale-without-scale",
     "Set grad_scale_func = optimizer.scale_loss in the model's config. Outside its schedules, call "
     "optimizer.scale_loss(loss).backward(), on the sum of all terms."},
    {MEGATRON_LIBRARY, REPLACES, "double-scale",
     "Return the plain loss from the loss function: the schedule scales it, with the config's grad_scale_func."},
    {MEGATRON_LIBRARY, REPLACES, "clip-before-unscale", "Set clip_grad in OptimizerConfig, and remove this clip."},
    {MEGATRON_LIBRARY, REPLACES, "clip-without-effect",
     "Set clip_grad in OptimizerConfig. Megatron keeps the gradients in main_grad, which no other clip reaches."},
    {MEGATRON_LIBRARY, REPLACES, "missing-zero-grad",
     "Call zero_grad_buffer() on every model chunk before each update, beside optimizer.zero_grad()."},
    {MEGATRON_LIBRARY, REPLACES, "zero-grad-mid-accumulation",
     "Call zero_grad_buffer() once per update, before its first microbatch."},
    {MEGATRON_LIBRARY, REPLACES, "accumulation-not-averaged",
     "Give all microbatches to one call of the schedule, which divides each loss by num_microbatches."},
    {MEGATRON_LIBRARY, REPLACES, "scheduler-on-skipped-step",
     "Step the scheduler only if the first result of optimizer.step() is true."},
    {MEGATRON_LIBRARY, ADDS_IN_FP16, "death-spiral",
     "In Megatron's OptimizerConfig, loss_scale=None is a dynamic scale, and min_loss_scale is its floor. A fixed "
     "scale cures nothing."},
    {MEGATRON_LIBRARY, ADDS_IN_FP16, "excess-skips",
     "In Megatron's OptimizerConfig, loss_scale_window is the growth interval, and loss_scale=None is a dynamic "
     "scale."},
    {MEGATRON_LIBRARY, ADDS_IN_FP16, "scale-ratchet",
     "In Megatron's OptimizerConfig, min_loss_scale is the floor, and loss_scale_window the growth interval."},
    {MEGATRON_LIBRARY, REPLACES, "gradient-underflow",
     "In Megatron's OptimizerConfig, set loss_scale=None and raise initial_loss_scale. Or train with bf16=True."},
    {MEGATRON_LIBRARY, ADDS_IN_FP16, "nonfinite-forward", "In Megatron's configs, bf16=True has the range of fp32."},

    {FASTAI_LIBRARY, REPLACES, "clip-before-unscale",
     "Use fastai's GradientClip, or clip in before_step of a callback whose order is above MixedPrecision's."},
    {FASTAI_LIBRARY, ADDS_IN_FP16, "excess-skips", "learn.to_fp16() passes growth_interval on to the scaler."},
    {FASTAI_LIBRARY, ADDS_IN_FP16, "nonfinite-forward", "learn.to_bf16() has the range of fp32."},

    {HF_TRAINER_LIBRARY, REPLACES, "accumulation-not-averaged",
     "Trainer leaves the division to a model whose forward takes **kwargs, and to a compute_loss_func. If yours "
     "returns a mean, set trainer.model_accepts_loss_kwargs = False; a compute_loss_func must divide a sum by "
     "num_items_in_batch."},
    {HF_TRAINER_LIBRARY, REPLACES, "clip-before-unscale",
     "Remove this clip, and set max_grad_norm in TrainingArguments: Trainer clips after its unscale."},
    {HF_TRAINER_LIBRARY, REPLACES, "clip-mid-accumulation",
     "Remove this clip, and set max_grad_norm in TrainingArguments: Trainer clips once per update."},
    {HF_TRAINER_LIBRARY, REPLACES, "clip-without-effect",
     "Remove this clip, and set max_grad_norm in TrainingArguments."},
    {HF_TRAINER_LIBRARY, REPLACES, "zero-grad-mid-accumulation",
     "Remove this call: Trainer clears the gradients after each update."},
    {HF_TRAINER_LIBRARY, REPLACES, "double-step", "Remove your own step: Trainer makes each update."},
    {HF_TRAINER_LIBRARY, REPLACES, "edit-before-unscale",
     "Make the edit in a callback's on_pre_optimizer_step, with max_grad_norm above 0: Trainer has then unscaled."},
    {HF_TRAINER_LIBRARY, ADDS_IN_FP16, "gradient-underflow",
     "In TrainingArguments, fp16=True gives a scaler, and bf16=True needs none."},
    {HF_TRAINER_LIBRARY, ADDS_IN_FP16, "excess-skips",
     "Under Trainer, call trainer.accelerator.scaler.set_growth_interval() before trainer.train()."},
    {HF_TRAINER_LIBRARY, ADDS_IN_FP16, "nonfinite-forward", "In TrainingArguments, bf16=True has the range of fp32."},

    {LIGHTNING_LIBRARY, REPLACES, "clip-before-unscale",
     "Remove this clip, and give Lightning's Trainer a gradient_clip_val. Or clip in on_before_optimizer_step, where "
     "it has unscaled."},
    {LIGHTNING_LIBRARY, REPLACES, "clip-mid-accumulation",
     "Remove this clip, and give Lightning's Trainer a gradient_clip_val: it clips once per update."},
    {LIGHTNING_LIBRARY, REPLACES, "clip-without-effect",
     "Remove this clip, and give Lightning's Trainer a gradient_clip_val."},
    {LIGHTNING_LIBRARY, REPLACES, "zero-grad-mid-accumulation",
     "Remove this call: Lightning clears the gradients once per update."},
    {LIGHTNING_LIBRARY, REPLACES, "edit-before-unscale",
     "Make the edit in on_before_optimizer_step, where Lightning has unscaled."},
    {LIGHTNING_LIBRARY, ADDS_IN_FP16, "gradient-underflow",
     "In Lightning, precision=\"16-mixed\" gives a scaler, and \"bf16-mixed\" needs none."},
    {LIGHTNING_LIBRARY, ADDS_IN_FP16, "excess-skips",
     "In Lightning, call trainer.scaler.set_growth_interval() before trainer.fit()."},
    {LIGHTNING_LIBRARY, ADDS_IN_FP16, "nonfinite-forward",
     "In Lightning, precision=\"bf16-mixed\" has the range of fp32."},
};

/* A library's other calls only meet what the script has done, unless the advice is to change one. */
static bool is_trainers_mistake(const finding *found, const description *out)
{
    bool is_wrong_in_itself = found->culprit.kind == GS_CALL_CLIP || found->culprit.kind == GS_CALL_SCALER_NEW;
    bool is_untimely = found->rule->group == GROUP_ACCUMULATION && found->culprit.kind == GS_CALL_UNSCALE;
    return found->is_trainers_call &&
           (is_wrong_in_itself || is_untimely || strstr(text_of(&out->fix), spell_line(found, found->culprit.site).s));
}

void advise_for_library(const loop *model, const finding *found, description *out)
{
    bool is_advised = false;
    for (size_t i = 0; i < COUNT_OF(advice); i++) {
        if (advice[i].holder != (model->library ? model->library : model->trainer) ||
            !same_string(advice[i].id, found->rule->id) ||
            (advice[i].manner == ADDS_IN_FP16 &&
             ((model->seen_forward && !model->seen_fp16) || found->fails_in_any_type)))
            continue;
        if (advice[i].manner == REPLACES)
            drop_fix(out);
        text_add(&out->fix, "%s%s", out->fix.count ? " " : "", advice[i].fix);
        is_advised = true;
    }
    if (!is_advised && is_trainers_mistake(found, out))
        text_add(&out->fix, " %s is the library's own code: turn off the option that runs it, or override its method.",
                 spell_line(found, found->culprit.site).s);
}
