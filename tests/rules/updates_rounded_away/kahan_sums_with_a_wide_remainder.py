# expect: none
# options: --precision

import torch
import torch.nn.functional as F

from rules.toy import batches, model, params


class Careful(torch.optim.Optimizer):
    @torch.no_grad()
    def step(self):
        for p in params:
            rest = self.state[p].setdefault("rest", torch.zeros_like(p, dtype=torch.float32))
            wide = p.float() + rest - 1e-4 * p.grad.float().sign()
            p.copy_(wide)
            rest.copy_(wide - p.float())


model.bfloat16()
opt = Careful(params, {})
for x, y in batches(70):
    F.mse_loss(model(x.bfloat16()).float(), y).backward()
    opt.step()
    opt.zero_grad()
