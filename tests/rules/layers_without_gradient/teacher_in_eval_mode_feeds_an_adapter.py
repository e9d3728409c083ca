# expect: none

import torch
import torch.nn.functional as F

from rules.toy import data, model, net, params

teacher, adapter = net(outputs=4).eval(), net(4)
opt = torch.optim.SGD([*params, *teacher.parameters(), *adapter.parameters()], lr=0.01)
for x, y in data:
    guess = model(x)
    (F.mse_loss(guess, y) + F.mse_loss(guess, adapter(teacher(x).detach()))).backward()
    opt.step()
    opt.zero_grad()
