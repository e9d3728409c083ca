# expect: stale-autocast-cache line=@fault
# backends: cpu torch

import torch
import torch.nn.functional as F

from rules.toy import data, model, sgd

opt = sgd()
with torch.autocast("cpu"):
    for x, y in data:
        F.mse_loss(model(x), y).backward()
        opt.step()  # @fault
        opt.zero_grad()
