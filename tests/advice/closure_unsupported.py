# expect: closure-unsupported
# advice: write them out

import torch

from rules.toy import Scaler, batches, mse, params

CURED = False
opt = torch.optim.Adam(params, lr=0.03)
scaler = Scaler()
for x, y in batches(48):
    scaler.scale(mse(x, y)).backward()
    if CURED:
        scaler.step(opt)
    else:
        scaler.step(opt, closure=lambda: None)
    scaler.update()
    opt.zero_grad()
