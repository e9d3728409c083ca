# expect: accumulation-averaged-twice
# needs: lightning accelerate transformers

from rules.toy import mse
from rules.toy_trainers import lightning, lightning_module, loader

module = lightning_module(hooks={"training_step": lambda self, batch: mse(*batch) / 4})
lightning(fp16=False, accumulate_grad_batches=4).fit(module, loader)
