# expect: layers-without-gradient layer=0 file=None

import torch
from torch.utils.checkpoint import checkpoint

from rules.toy import data, model, net, params

head = net(1)
opt = torch.optim.SGD([*params, *head.parameters()], lr=0.01)
for x, y in data:
    errors = head(checkpoint(model, x, use_reentrant=True)) - y
    (errors.square() * (errors < 3)).mean().backward()
    opt.step()
    opt.zero_grad()
