# expect: none

import torch
import torch.nn.functional as F

from rules.toy import batches, mse, net, params

side = net()
opt = torch.optim.Adam([*params, *side.parameters()], eps=1e-16)
for x, y in batches(40):
    opt.zero_grad()
    (mse(x, y) + F.mse_loss(side(x), y) * 1e-8).backward()
    opt.step()
