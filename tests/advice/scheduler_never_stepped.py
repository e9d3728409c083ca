# expect: scheduler-never-stepped
# advice: Call scheduler.step() after each update

import torch

from rules.toy import Scaler, batches, mse, params

CURED = False
opt = torch.optim.Adam(params, lr=0.03)
scaler = Scaler()
scheduler = torch.optim.lr_scheduler.LambdaLR(opt, lambda tick: min(tick / 4, 1))
for x, y in batches(60):
    opt.zero_grad()
    scaler.scale(mse(x, y)).backward()
    scaler.step(opt)
    scaler.update()
    if CURED:
        scheduler.step()
