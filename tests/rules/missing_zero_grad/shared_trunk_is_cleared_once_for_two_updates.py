# expect: missing-zero-grad line=@fault
# says: on all 12 updates

import torch
import torch.nn.functional as F

from rules.toy import data, model, net, params

heads = net(1), net(1)
first, second = (torch.optim.SGD([*params, *head.parameters()], lr=0.01) for head in heads)
for x, y in data:
    first.zero_grad()
    second.zero_grad()
    F.mse_loss(heads[0](model(x)), y).backward()
    first.step()
    F.mse_loss(heads[1](model(x)), -y).backward()  # @fault
    second.step()
