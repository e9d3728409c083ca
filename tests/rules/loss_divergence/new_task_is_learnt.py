# expect: none

import torch
import torch.nn.functional as F

from rules.toy import batches, model, params

opt = torch.optim.Adam(params, lr=0.02)
for i, (x, y) in enumerate(batches(240)):
    F.mse_loss(model(x), y if i < 100 else -y).backward()
    opt.step()
    opt.zero_grad()
