# expect: none
# options: --precision

import torch
import torch.nn.functional as F

from rules.toy import batches, model, params


class Careful(torch.optim.Optimizer):
    @torch.no_grad()
    def step(self):
        for p in params:
            rest = self.state[p].setdefault("rest", torch.zeros_like(p))
            rest.add_(p.grad, alpha=-2e-4)
            before = p.clone()
            p.add_(rest)
            rest.add_(before.sub_(p))


model.bfloat16()
opt = Careful(params, {})
for x, y in batches(200):
    F.mse_loss(model(x.bfloat16()).float(), y).backward()
    opt.step()
    opt.zero_grad()
