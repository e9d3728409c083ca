# expect: none
# options: --precision

import torch

from rules.toy import batches, mse, params, sgd

opt = sgd()
momentum = torch.zeros(16, 8, dtype=torch.bfloat16)
for x, y in batches(70):
    opt.zero_grad()
    mse(x, y).backward()
    opt.step()
    gradient = params[0].grad.bfloat16()
    momentum.lerp_(gradient, 0.05)
    update = gradient.lerp(momentum, 0.95)
    update.div_(update.norm())
    del update, gradient
