# expect: unscale-mid-accumulation
# advice: last

import torch

from rules.toy import Scaler, batches, mse, params

CURED = False
opt = torch.optim.Adam(params, lr=0.03)
scaler = Scaler()
for i, (x, y) in enumerate(batches(160)):
    scaler.scale(mse(x, y) / 4).backward()
    if not CURED:
        scaler.unscale_(opt)
    if i % 4 == 3:
        if CURED:
            scaler.unscale_(opt)
        scaler.step(opt)
        scaler.update()
        opt.zero_grad()
