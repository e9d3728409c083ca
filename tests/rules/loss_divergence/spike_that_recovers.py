# expect: none

import torch
import torch.nn.functional as F

from rules.toy import batches, model, params

opt = torch.optim.Adam(params, lr=0.02)
for i, (x, y) in enumerate(batches(240)):
    F.mse_loss(model(x), y + 30 * (100 < i < 104)).backward()
    opt.step()
    opt.zero_grad()
