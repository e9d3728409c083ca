# expect: layers-without-gradient line=@fault

import torch
import torch.nn.functional as F

from rules.toy import data, model, net, params

head = net(1)
opt = torch.optim.SGD([*params, *head.parameters()], lr=0.01)
for x, y in data:
    F.mse_loss(head(torch.tensor(model(x))), y).backward()  # @fault
    opt.step()
    opt.zero_grad()
