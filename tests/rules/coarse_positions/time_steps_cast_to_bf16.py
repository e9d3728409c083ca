# expect: coarse-positions line=@fault
# options: --precision
# backends: cpu torch

import torch

from rules.toy import data, mse, sgd

opt = sgd()
rates = 0.5 ** torch.arange(8.0)
for x, y in data:
    steps = torch.randint(500, 1000, (16, 1)).bfloat16()
    waves = (steps.float() * rates).sin()  # @fault
    mse(x + waves.float(), y).backward()
    opt.step()
    opt.zero_grad()
