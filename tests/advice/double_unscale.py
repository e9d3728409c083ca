# expect: double-unscale
# advice: Remove

import torch

from rules.toy import Scaler, batches, mse, params

CURED = False
opt = torch.optim.Adam(params, lr=0.03)
scaler = Scaler()
for x, y in batches(48):
    scaler.scale(mse(x, y)).backward()
    scaler.unscale_(opt)
    for p in [] if CURED else params:
        p.grad /= scaler.get_scale()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
