# expect: none
# says: 12 of 12 updates applied

import torch

from rules.toy import Scaler, data, mse, params, sgd

opt, scaler = sgd(), Scaler()
for step, (x, y) in enumerate(data):
    scaler.scale(mse(x, y * (1e3 if step % 2 == 0 else 1))).backward()
    print(torch.cat([p.grad.flatten() for p in params]).norm().isfinite())
    opt.zero_grad()
    scaler.scale(mse(x, y)).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
