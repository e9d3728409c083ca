# expect: none
# options: --precision

import torch
import torch.nn.functional as F

from rules.toy import batches, model, params


class Careful(torch.optim.Optimizer):
    @torch.no_grad()
    def step(self):
        for p in params:
            wide = p.float().add_(p.grad, alpha=-2e-4)
            bits = wide.view(torch.int32)
            bits.add_(torch.randint_like(bits, 1 << 16)).bitwise_and_(-(1 << 16))
            p.copy_(wide)


model.bfloat16()
opt = Careful(params, {})
for x, y in batches(200):
    F.mse_loss(model(x.bfloat16()).float(), y).backward()
    opt.step()
    opt.zero_grad()
