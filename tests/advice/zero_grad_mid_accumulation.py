# expect: zero-grad-mid-accumulation
# advice: line @here

import torch

from rules.toy import Scaler, batches, mse, params

CURED = False
opt = torch.optim.Adam(params, lr=0.03)
scaler = Scaler()
for i, (x, y) in enumerate(batches(160)):
    if not CURED:
        opt.zero_grad()  # @here
    scaler.scale(mse(x, y) / 4).backward()
    if i % 4 == 3:
        scaler.step(opt)
        scaler.update()
        opt.zero_grad()
