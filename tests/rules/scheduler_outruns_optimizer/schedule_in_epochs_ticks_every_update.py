# expect: none
# verdict: unchecked
# says: at or near 0 for most of the run

import torch

from rules.toy import batches, mse, sgd

opt = sgd()
schedule = torch.optim.lr_scheduler.LinearLR(opt, 1.0, 0.0, total_iters=3)
for x, y in batches(30):
    opt.zero_grad()
    mse(x, y).backward()
    opt.step()
    schedule.step()
