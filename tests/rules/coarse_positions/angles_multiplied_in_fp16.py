# expect: coarse-positions line=@fault
# options: --precision

import torch

from rules.toy import data, mse, sgd

opt = sgd()
rates = 0.5 ** torch.arange(8.0)
for x, y in data:
    angles = (1500 + torch.arange(16)).half()[:, None] * rates.half()
    waves = angles.cos()  # @fault
    mse(x + waves.float(), y).backward()
    opt.step()
    opt.zero_grad()
