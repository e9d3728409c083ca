# expect: scheduler-on-skipped-step
# says: at step 8

import torch

from rules.toy import Scaler, data, mse, sgd

opt, scaler = sgd(), Scaler()
schedule = torch.optim.lr_scheduler.LinearLR(opt)
for step, (x, y) in enumerate(data, 1):
    scaler.scale(mse(x, y) * (1e4 if step == 8 else 1)).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
    schedule.step()
