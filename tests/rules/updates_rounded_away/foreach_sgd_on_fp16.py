# expect: updates-rounded-away
# options: --precision

import torch
import torch.nn.functional as F

from rules.toy import batches, model, params

model.half()
opt = torch.optim.SGD(params, lr=2e-5, foreach=True)
for x, y in batches(80):
    F.mse_loss(model(x.half()).float(), y).backward()
    opt.step()
    opt.zero_grad()
