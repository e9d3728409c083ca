# expect: none

import torch

from rules.toy import Scaler, data, mse, params, sgd

opt = sgd()
scaler = Scaler()
for x, y in data:
    scaler.scale(mse(x, y)).backward()
    for p in params:
        p.grad += 0.01 * scaler.get_scale() * torch.randn_like(p)
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
