# expect: unscale-without-scale line=@fault

import torch

from rules.toy import Scaler, data, mse, params

weights = torch.zeros(2, requires_grad=True)
opt, scaler = torch.optim.SGD([*params, weights], lr=0.01), Scaler()
for x, y in data:
    opt.zero_grad()
    for loss in weights.exp() * scaler.scale(torch.stack([mse(x, y), mse(-x, -y)])) - weights:
        loss.backward(retain_graph=True)  # @fault
    scaler.step(opt)
    scaler.update()
