# expect: none

import torch

from rules.toy import Scaler, data, mse, params

log_variances = torch.nn.Parameter(torch.zeros(2))
opt, scaler = torch.optim.SGD([*params, log_variances], lr=0.01), Scaler()
for x, y in data:
    opt.zero_grad()
    losses = scaler.scale(torch.stack([mse(x, y), mse(x, y.abs())]))
    (losses * log_variances.softmax(0) + losses).sum().backward()
    scaler.step(opt)
    scaler.update()
