# expect: unscale-without-scale
# advice: scaler.scale(

import torch

from rules.toy import Scaler, batches, mse, params

CURED = False
opt = torch.optim.Adam(params, lr=0.03)
scaler = Scaler()
for x, y in batches(48):
    loss = mse(x, y)
    (scaler.scale(loss) if CURED else loss).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
