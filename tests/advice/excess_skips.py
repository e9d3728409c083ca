# expect: excess-skips
# advice: Lengthen the growth interval

import torch

from rules.toy import Scaler, batches, mse, params

CURED = False
opt = torch.optim.Adam(params, lr=0.03)
scaler = Scaler(growth_interval=2000 if CURED else 2)
for x, y in batches(200):
    scaler.scale(mse(x, y)).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
