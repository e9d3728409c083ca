# expect: accumulation-not-averaged
# advice: by 4

import torch

from rules.toy import Scaler, batches, mse, params

CURED = False
opt = torch.optim.Adam(params, lr=0.03)
scaler = Scaler(128.0)
for i, (x, y) in enumerate(batches(160)):
    loss = mse(x, y)
    scaler.scale(loss / 4 if CURED else loss).backward()
    if i % 4 == 3:
        scaler.step(opt)
        scaler.update()
        opt.zero_grad()
