# expect: missing-update
# advice: scaler.update()

import torch

from rules.toy import Scaler, batches, mse, params

CURED = False
opt = torch.optim.Adam(params, lr=0.03)
scaler = Scaler()
for x, y in batches(48):
    scaler.scale(mse(x, y)).backward()
    scaler.step(opt)
    if CURED:
        scaler.update()
    opt.zero_grad()
