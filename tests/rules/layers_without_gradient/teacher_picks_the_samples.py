# expect: none

import torch
import torch.nn.functional as F

from rules.toy import data, model, net, params

teacher = net()
opt = torch.optim.SGD([*params, *teacher.parameters()], lr=0.01)
for x, y in data:
    scores = teacher(x).detach()[:, 0]
    sure = scores > scores.median()
    F.mse_loss(model(x[sure]), y[sure]).backward()
    opt.step()
    opt.zero_grad()
