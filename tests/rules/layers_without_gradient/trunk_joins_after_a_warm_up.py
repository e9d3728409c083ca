# expect: none

import torch
import torch.nn.functional as F

from rules.toy import data, model, net, params

head = net(1)
opt = torch.optim.SGD([*params, *head.parameters()], lr=0.01)
for i, (x, y) in enumerate(data):
    F.mse_loss(head(model(x) if i > 4 else model(x).detach()), y).backward()
    opt.step()
    opt.zero_grad()
