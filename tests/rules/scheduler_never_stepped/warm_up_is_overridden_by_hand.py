# expect: none

import torch

from rules.toy import Scaler, batches, mse, params

opt = torch.optim.Adam(params, lr=0.03)
schedule = torch.optim.lr_scheduler.LambdaLR(opt, lambda tick: min(tick / 4, 1))
scaler = Scaler(2.0**18)
for i, (x, y) in enumerate(batches(48)):
    opt.zero_grad()
    scaler.scale(mse(x, y)).backward()
    scaler.step(opt)
    scaler.update()
    if i == 30:
        opt.param_groups[0]["lr"] = 0.03
