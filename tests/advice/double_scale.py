# expect: double-scale
# advice: once

import torch

from rules.toy import Scaler, batches, mse, params

CURED = False
opt = torch.optim.Adam(params, lr=0.03)
scaler = Scaler(8.0)
for x, y in batches(48):
    loss = scaler.scale(mse(x, y))
    (loss if CURED else scaler.scale(loss)).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
