# expect: scheduler-outruns-optimizer
# advice: Run line @here only when the optimizer steps

import torch

from rules.toy import Scaler, batches, mse, params

CURED = False
opt = torch.optim.Adam(params, lr=0.03)
scaler = Scaler()
schedule = torch.optim.lr_scheduler.LinearLR(opt, 1.0, 0.0, 40)
for i, (x, y) in enumerate(batches(160)):
    scaler.scale(mse(x, y) / 4).backward()
    if i % 4 == 3:
        scaler.step(opt)
        scaler.update()
        opt.zero_grad()
    if not CURED or i % 4 == 3:
        schedule.step()  # @here
