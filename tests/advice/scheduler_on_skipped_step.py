# expect: scheduler-on-skipped-step
# advice: get_scale()

import torch

from rules.toy import Scaler, batches, mse, params

CURED = False
opt = torch.optim.Adam(params, lr=0.03)
scaler = Scaler(2.0**17)
schedule = torch.optim.lr_scheduler.ExponentialLR(opt, 0.99)
for x, y in batches(48):
    scaler.scale(mse(x, y)).backward()
    before = scaler.get_scale()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
    if not CURED or scaler.get_scale() >= before:
        schedule.step()
