# expect: none

import torch

from rules.toy import Scaler, batches, mse, params

opt = torch.optim.Adam([{"params": params[:2]}, {"params": params[2:]}], lr=0.03)
schedule = torch.optim.lr_scheduler.LambdaLR(opt, [lambda tick: min(tick, 1), lambda tick: 1])
scaler = Scaler(2.0**18)
for x, y in batches(48):
    opt.zero_grad()
    scaler.scale(mse(x, y)).backward()
    scaler.step(opt)
    scaler.update()
