# expect: nonfinite-forward
# allow: death-spiral scale-ratchet excess-skips

import torch
from torch import nn
from torch.func import functional_call

from rules.toy import Scaler, mse

torch.manual_seed(0)
learner = nn.Sequential(nn.Linear(1, 16), nn.ReLU(), nn.Linear(16, 16), nn.ReLU(), nn.Linear(16, 1))
opt, scaler = torch.optim.Adam(learner.parameters(), 3e-3), Scaler(65536.0)


def loss_with(weights, x, y):
    return mse(x, y, lambda x: functional_call(learner, weights, x))


for _ in range(30):
    opt.zero_grad()
    x = torch.rand(20, 1) * 10 - 5
    y, fast = (x + torch.rand(1)).sin(), dict(learner.named_parameters())
    for _ in range(3):
        grads = torch.autograd.grad(loss_with(fast, x[:10], y[:10]), list(fast.values()), create_graph=True)
        fast = {name: weight - 2 * grad for (name, weight), grad in zip(fast.items(), grads, strict=True)}
    scaler.scale(loss_with(fast, x[10:], y[10:])).backward()
    scaler.step(opt)
    scaler.update()
