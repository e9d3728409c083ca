# expect: none
# verdict: unchecked
# says: kept the learning rate at or near 0

import torch

from rules.toy import batches, mse, params

opt = torch.optim.Adam(params, lr=0.03)
schedule = torch.optim.lr_scheduler.LambdaLR(opt, lambda tick: min(tick / 100, 1))
for x, y in batches(6):
    opt.zero_grad()
    mse(x, y).backward()
    opt.step()
schedule.step()
