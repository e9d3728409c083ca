# expect: unscale-without-scale line=@fault

import torch

from rules.toy import Scaler, data, mse, params

log_variance = torch.tensor(0.0, requires_grad=True)
opt = torch.optim.SGD([*params, log_variance], lr=0.01)
scaler = Scaler()
for x, y in data:
    opt.zero_grad()
    (scaler.scale(mse(x, y) * (-log_variance).exp()) + log_variance).backward()  # @fault
    scaler.step(opt)
    scaler.update()
