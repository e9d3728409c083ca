# expect: none

import torch
import torch.nn.functional as F

from rules.toy import data, model, net, params

head = net(1)
opt = torch.optim.SGD([*params, *head.parameters()], lr=0.01)
for x, y in data:
    with torch.no_grad():
        out = model(x)
    F.mse_loss(head(out), y).backward()
    opt.step()
    opt.zero_grad()
