# expect: clip-before-unscale
# advice: set max_grad_norm in TrainingArguments
# needs: lightning accelerate transformers

from torch.nn.utils import clip_grad_norm_

from rules.toy import params
from rules.toy_trainers import hugging_face

CURED = False


def training_step(self, *arguments):
    loss = super(type(self), self).training_step(*arguments)
    if not CURED:
        clip_grad_norm_(params, 1.0)
    return loss


hugging_face({"training_step": training_step}, learning_rate=0.1, max_grad_norm=1.0 if CURED else 0).train()
