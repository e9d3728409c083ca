# expect: none

import torch

from rules.toy import batches, mse, sgd

opt = sgd()
schedule = [torch.optim.lr_scheduler.LinearLR(opt, 1.0, 0.0, 12), torch.optim.lr_scheduler.ExponentialLR(opt, 0.9)]
for i, (x, y) in enumerate(batches(96)):
    (mse(x, y) / 4).backward()
    if i % 4 == 3:
        opt.step()
        opt.zero_grad()
        for each in schedule:
            each.step()
