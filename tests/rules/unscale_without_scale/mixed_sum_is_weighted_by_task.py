# expect: unscale-without-scale line=@fault

import torch

from rules.toy import Scaler, data, mse, params

log_variances, shares = torch.zeros(3, requires_grad=True), torch.tensor([0.7, 0.3])
opt, scaler = torch.optim.SGD([*params, log_variances], lr=0.01), Scaler()
for x, y in data:
    opt.zero_grad()
    losses = scaler.scale(mse(x, y)) * (-log_variances).exp() + log_variances
    (shares * losses[:2]).sum().backward()  # @fault
    scaler.step(opt)
    scaler.update()
