# expect: updates-rounded-away
# options: --precision

import torch

from rules.toy import batches, model, params


class Old(torch.optim.Optimizer):
    def step(self):
        for p in params:
            wide, gradient = p.data.float(), p.grad.float()
            wide.add_(-1e-7, wide)
            wide.addcdiv_(-1e-4, gradient, gradient.abs() + 1e-8)
            p.data.copy_(wide)


model.bfloat16()
opt = Old(params, {})
for x, y in batches(70):
    opt.zero_grad()
    (model(x.bfloat16()) - y - 50).square().mean().backward()
    opt.step()
