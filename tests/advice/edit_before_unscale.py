# expect: edit-before-unscale
# advice: Call scaler.unscale_(optimizer) before line @here

import torch

from rules.toy import Scaler, batches, mse, params

CURED = False
opt = torch.optim.Adam(params, lr=0.03)
scaler = Scaler()
for x, y in batches(48):
    scaler.scale(mse(x, y)).backward()
    if CURED:
        scaler.unscale_(opt)
    for p in params:  # @here
        p.grad += 0.01 * torch.randn_like(p)
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
