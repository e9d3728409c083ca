# expect: death-spiral
# advice: Fix the nonfinite-input

import torch

from rules.toy import Scaler, batches, mse, params

CURED = False
opt = torch.optim.Adam(params, lr=0.03)
scaler = Scaler()
for i, (x, y) in enumerate(batches(48)):
    x[0, 0] = float("nan") if i >= 8 and not CURED else 0
    scaler.scale(mse(x, y)).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
