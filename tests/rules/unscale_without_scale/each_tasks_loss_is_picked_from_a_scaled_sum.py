# expect: none
# verdict: ok

import torch

from rules.toy import Scaler, data, mse, params

opt, scaler = torch.optim.SGD(params, lr=0.01), Scaler()
for x, y in data:
    opt.zero_grad()
    both = scaler.scale(torch.stack([mse(x, y), mse(-x, -y)])) + scaler.scale(params[0].square().mean())
    losses = torch.stack([both[0], both[1], mse(x, 2 * y)])  # the last is only logged
    losses[0].backward(retain_graph=True)
    losses[1].backward()
    scaler.step(opt)
    scaler.update()
