# expect: none

import torch
import torch.nn.functional as F

from rules.toy import data, model, net, params

student = net()
opt = torch.optim.SGD([*params, *student.parameters()], lr=0.01)
for x, y in data:
    F.mse_loss(student(x), y + 0.9 * model(x).detach()).backward()
    opt.step()
    opt.zero_grad()
