# expect: none

import torch

from rules.toy import Scaler, batches, mse, params

opt = torch.optim.Adam(params, lr=0.0)
scaler = Scaler(2.0**18)
for x, y in batches(48):
    opt.zero_grad()
    scaler.scale(mse(x, y)).backward()
    scaler.step(opt)
    scaler.update()
