# expect: none

import torch

from rules.toy import batches, mse, sgd

opt = sgd()
schedule = torch.optim.lr_scheduler.LinearLR(opt, 1.0, 0.0, 40)
for _ in range(30):
    schedule.step()
for x, y in batches(24):
    mse(x, y).backward()
    opt.step()
    opt.zero_grad()
    schedule.step()
