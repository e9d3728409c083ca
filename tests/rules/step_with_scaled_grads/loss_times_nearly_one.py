# expect: none

import torch
import torch.nn.functional as F

from rules.toy import data, model, sgd

opt = sgd()
for x, y in data:
    (F.mse_loss(model(x), y) * torch.tensor(1.0000001)).backward()
    opt.step()
    opt.zero_grad()
