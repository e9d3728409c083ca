# expect: layers-without-gradient line=@fault

import torch
import torch.nn.functional as F

from rules.toy import data, model, net, params

head = net(1).eval()
model.eval()
opt = torch.optim.SGD([*params, *head.parameters()], lr=0.01)
for x, y in data:
    F.mse_loss(head(model(x).detach()), y).backward()  # @fault
    opt.step()
    opt.zero_grad()
