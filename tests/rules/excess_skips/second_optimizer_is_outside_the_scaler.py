# expect: none
# says: 2 start-up overflows in all; scale

import torch

from rules.toy import Scaler, batches, mse, params

extra = torch.ones(3, requires_grad=True)
opt, plain, scaler = torch.optim.SGD(params, lr=0.001), torch.optim.SGD([extra], lr=0.01), Scaler(2.0**10)
for step, (x, y) in enumerate(batches(40)):
    scaler.scale(mse(x, y) * (1e4 if step in (0, 8) else 1)).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
    extra.square().sum().backward()
    plain.step()
    plain.zero_grad()
