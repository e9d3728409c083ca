# expect: none

import torch

from rules.toy import batches, mse, sgd

opt = sgd()
schedule = torch.optim.lr_scheduler.CosineAnnealingWarmRestarts(opt, 32)
for i, (x, y) in enumerate(batches(96)):
    (mse(x, y) / 4).backward()
    if i % 4 == 3:
        opt.step()
        opt.zero_grad()
    schedule.step()
