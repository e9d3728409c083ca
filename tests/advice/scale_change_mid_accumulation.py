# expect: scale-change-mid-accumulation
# advice: Change the scale only after the step

import torch

from rules.toy import Scaler, batches, mse, params

CURED = False
opt = torch.optim.Adam(params, lr=0.03)
scaler = Scaler()
for i, (x, y) in enumerate(batches(160)):
    scaler.scale(mse(x, y) / 4).backward()
    if not CURED:
        scaler.update(256.0 * (1 + i % 2))
    if i % 4 == 3:
        scaler.step(opt)
        scaler.update()
        opt.zero_grad()
