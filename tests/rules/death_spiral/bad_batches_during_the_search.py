# expect: nonfinite-input

import torch

from rules.toy import Scaler, batches, mse, params

opt, scaler = torch.optim.Adam(params, lr=1e-3), Scaler(2.0**16)
for i, (x, y) in enumerate(batches(30)):
    x[0, 0] = torch.nan if i in (9, 11) else 0
    scaler.scale(mse(x, y) * 1e5).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
