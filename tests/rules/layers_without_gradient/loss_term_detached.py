# expect: layers-without-gradient line=@fault

import torch

from rules.toy import data, mse, net, params

head = net()
opt = torch.optim.SGD([*params, *head.parameters()], lr=0.01)
for x, y in data:
    side = mse(x, y, head).detach()  # @fault
    (mse(x, y) + side).backward()
    opt.step()
    opt.zero_grad()
