# expect: nonfinite-forward
# says: Divide those gradients by scaler.get_scale()
# never says: no scale can cure this
# never says: weights finite

import torch
from torch.func import functional_call

from rules.toy import Scaler, data, mse, net

learner = torch.nn.Sequential(net(8, 16)[0], net(16)[0], net(16)[2])
opt, scaler = torch.optim.SGD(learner.parameters(), lr=0.01), Scaler(2.0**14)
for x, y in data:
    weights = dict(learner.named_parameters())
    grads = torch.autograd.grad(scaler.scale(mse(x, y, learner)), list(weights.values()), create_graph=True)
    fast = {name: weight - 0.1 * grad for (name, weight), grad in zip(weights.items(), grads, strict=True)}
    scaler.scale(mse(x, y, lambda x, fast=fast: functional_call(learner, fast, x))).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
