# expect: gradient-underflow
# advice: scaler

import torch

from rules.toy import Scaler, batches, mse, params

CURED = False
opt = torch.optim.Adam(params, lr=0.03, eps=1e-14)
scaler = Scaler(2.0**16, enabled=CURED)
for x, y in batches(48):
    scaler.scale(1e-6 * mse(x, y)).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
