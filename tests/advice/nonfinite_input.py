# expect: nonfinite-input
# advice: Repair or drop such samples

import torch

from rules.toy import Scaler, batches, mse, params

CURED = False
opt = torch.optim.Adam(params, lr=0.03)
scaler = Scaler()
for i, (x, y) in enumerate(batches(48)):
    x[3, 0] = float("nan") if i % 20 == 9 else x[3, 0]
    if CURED:
        x = x.nan_to_num()
    scaler.scale(mse(x, y)).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
