# expect: accumulation-averaged-twice
# advice: Remove your own division by 4
# needs: lightning accelerate transformers

import torch

from rules.toy import batches, model, mse, params
from rules.toy_trainers import accelerate

CURED = False
accelerator = accelerate(gradient_accumulation_steps=4)
network, opt = accelerator.prepare(model, torch.optim.Adam(params, lr=0.03))
for x, y in batches(160):
    with accelerator.accumulate(network):
        accelerator.backward(mse(x, y) if CURED else mse(x, y) / 4)
        opt.step()
        opt.zero_grad()
