# expect: none
# verdict: unchecked
# says: runs several backward passes inside its step

import torch

from rules.toy import data, mse, params, sgd


class Balancing(torch.optim.Optimizer):
    def step(self, losses):
        sums = [torch.zeros_like(p) for p in params]
        for loss in losses:
            loss.backward()
            for p, total in zip(params, sums):
                total += p.grad / p.grad.norm()
                p.grad.zero_()
        for p, total in zip(params, sums):
            p.grad = total


opt, balancing = sgd(), Balancing(params, {})
for x, y in data:
    opt.zero_grad()
    balancing.step([mse(x, y), mse(x, y.abs())])
    opt.step()
