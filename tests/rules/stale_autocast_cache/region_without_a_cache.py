# expect: none

import torch
import torch.nn.functional as F

from rules.toy import data, model, sgd

opt = sgd()
with torch.autocast("cpu", cache_enabled=False):
    for x, y in data:
        F.mse_loss(model(x), y).backward()
        opt.step()
        opt.zero_grad()
