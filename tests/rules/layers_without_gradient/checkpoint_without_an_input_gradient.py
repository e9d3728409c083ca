# expect: layers-without-gradient
# says: use_reentrant=False

import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint

from rules.toy import data, model, net, params

head = net(1)
opt = torch.optim.SGD([*params, *head.parameters()], lr=0.01)
for x, y in data:
    F.mse_loss(head(checkpoint(model, x, use_reentrant=True)), y).backward()
    opt.step()
    opt.zero_grad()
