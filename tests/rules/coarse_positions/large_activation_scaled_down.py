# expect: none
# options: --precision

import torch

from rules.toy import data, mse, sgd

opt = sgd()
rates = 0.5 ** torch.arange(8.0)
for x, y in data:
    waves = ((1000 * x).bfloat16().float() / 1000).sin()
    mse(x + waves.float(), y).backward()
    opt.step()
    opt.zero_grad()
