# expect: none
# verdict: unchecked
# says: See whether it is sized in epochs and stepped after every batch

import torch
import torch.nn.functional as F

from rules.toy import batches, model, sgd

opt = sgd()
schedule = torch.optim.lr_scheduler.StepLR(opt, 2, 0.1)
for x, y in batches(48):
    F.mse_loss(model(x), y).backward()
    opt.step()
    opt.zero_grad()
    schedule.step()
