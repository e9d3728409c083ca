# expect: loss-divergence
# advice: Keep the learning rate near 0.02

import torch
import torch.nn.functional as F

from rules.toy import batches, model, params

CURED = False
opt = torch.optim.Adam(params, lr=0.03)
for i, (x, y) in enumerate(batches(200)):
    opt.param_groups[0]["lr"] = 0.02 if i < 100 or CURED else 10.0
    F.mse_loss(model(x), y).backward()
    opt.step()
    opt.zero_grad()
