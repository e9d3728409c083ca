# expect: none
# options: --precision

import torch

from rules.toy import data, mse, sgd

opt = sgd()
rates = 0.5 ** torch.arange(8.0)
for x, y in data:
    steps = torch.randint(1500, 2049, (16, 1)).half()
    waves = (steps.float() * rates).sin() + steps.sin()
    mse(x + waves.float(), y).backward()
    opt.step()
    opt.zero_grad()
