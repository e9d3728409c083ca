# expect: layers-without-gradient line=@fault

import torch
import torch.nn.functional as F

from rules.toy import data, net

trunk, head = net(8, 4), torch.nn.Linear(4, 1, bias=False)
opt = torch.optim.SGD([*trunk.parameters(), *head.parameters()], lr=0.01)
for x, y in data:
    features = trunk(x).detach()  # @fault
    F.mse_loss(features @ F.normalize(head.weight).T, y).backward()
    opt.step()
    opt.zero_grad()
