# expect: scaler-reset
# advice: once

import torch

from rules.toy import Scaler, batches, mse, params

CURED = False
opt = torch.optim.Adam(params, lr=0.03)
scaler = Scaler(2.0**16)
for i, (x, y) in enumerate(batches(64)):
    if i % 16 == 15 and not CURED:
        scaler = Scaler(2.0**16)
    scaler.scale(mse(x, y)).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
