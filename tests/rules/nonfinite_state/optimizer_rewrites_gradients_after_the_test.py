# expect: nonfinite-state
# allow: death-spiral
# says: the optimizer's own step then put inf or NaN into them

import torch

from rules.toy import Scaler, data, mse, params


def normalise(*_):
    for each in params:
        each.grad.div_(each.grad.norm().floor())


opt, scaler = torch.optim.SGD(params, lr=0.01), Scaler(64.0)
opt.register_step_pre_hook(normalise)
for x, y in data:
    scaler.scale(mse(x, y) / 100).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
