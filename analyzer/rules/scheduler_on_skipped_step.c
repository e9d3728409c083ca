#include "analyzer/engine/observer.h"

typedef struct {
    int64_t step; /* of the last update; after a zero_grad, the tick is in the next one's record */
    int64_t steps_at_last_call;
    bool first_was_skipped;
} state;

/* A schedule that moves once an epoch does not count updates. It may begin right after the first, so that one is
 * judged by the call that follows. */
static void on_call(context *now, const gs_call *call)
{
    state *own = now->state;
    if (call->kind == GS_CALL_STEP) {
        own->step = now->step;
        return;
    }
    const gradients *of = now->gradients;
    bool counts = of->steps == own->steps_at_last_call + 1, skipped = of->last_step.flags & GS_SKIPPED;
    own->steps_at_last_call = of->steps;
    if (counts && of->steps == 1) {
        own->first_was_skipped = skipped;
        return;
    }
    if (counts && of->steps == 2 && own->first_was_skipped)
        raise_on_step(now, call, own->step - 1);
    if (counts && skipped)
        raise_on_step(now, call, own->step);
}

static void describe_schedule(const finding *found, description *out)
{
    static const char *const code[] = {"before = scaler.get_scale()", "scaler.update()",
                                       "if scaler.get_scale() >= before:", "    scheduler.step()", NULL};
    static const char *const hooks[] = {"def on_before_optimizer_step(self, optimizer):",
                                        "    self.scale_before = self.trainer.scaler.get_scale()",
                                        "def lr_scheduler_step(self, scheduler, metric):",
                                        "    if self.trainer.scaler.get_scale() >= self.scale_before:",
                                        "        scheduler.step()",
                                        NULL};
    say(out, "Damage", "The schedule is %s ahead of the weights. That matters only for a short warm-up.",
        spell_count(found->count, "step").s);
    library trainer = observer_of(out, found)->loop.trainer;
    if (trainer == LIGHTNING_LIBRARY) {
        text_add(&out->fix, "%s Add these to the LightningModule.", found->rule->fix);
        give_lines(out, hooks);
    } else if (trainer == HF_TRAINER_LIBRARY && library_called_at(found->place.site) == HF_TRAINER_LIBRARY) {
        text_add(&out->fix, "Trainer cannot tell when a fused optimizer skips. If the warm-up is short, pass "
                            "optim=\"adamw_torch\", or an optimizer that is not fused.");
    } else if (trainer == HF_TRAINER_LIBRARY) {
        text_add(&out->fix,
                 "Give the scheduler to Trainer, as optimizers=(optimizer, scheduler), and do not step it yourself.");
    } else if (trainer == ACCELERATE_LIBRARY) {
        text_add(&out->fix, "Pass the scheduler through accelerator.prepare(): it then waits on skipped updates.");
    } else if (found->is_trainers_call) {
        text_add(
            &out->fix,
            "The library advances it. If these skips fall in a short warm-up, give the scaler a lower init_scale.");
    } else if (!is_in_c(found) && observer_of(out, found)->loop.script_scales) {
        give_lines(out, code);
    }
}

const rule scheduler_on_skipped_step = {
    .id = "scheduler-on-skipped-step",
    .severity = SEVERITY_NOTE,
    .group = GROUP_ORDER,
    .summary = "The learning-rate schedule advanced on skipped updates",
    .harm = "The opening skips can use up a short warm-up before the first update is applied.",
    .quiet_on = "The step that a scheduler's constructor makes; a schedule that advances once an epoch.",
    .fix = "Advance the schedule only when the update was applied.",
    .scope = PER_OPTIMIZER,
    .state_size = sizeof(state),
    .updates_in_order = 2,
    .calls = CALL(STEP) | CALL(SCHEDULER),
    .on_call = on_call,
    .describe = describe_schedule,
};
