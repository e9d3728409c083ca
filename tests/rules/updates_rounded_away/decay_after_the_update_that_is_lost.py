# expect: updates-rounded-away line=@fault
# options: --precision

import torch
import torch.nn.functional as F

from rules.toy import batches, model, params


class Plain(torch.optim.Optimizer):
    @torch.no_grad()
    def step(self):
        for p in params:
            p.add_(p.grad.sign(), alpha=-1e-4)  # @fault
            p.div_(1 + 1e-6)


model.bfloat16()
opt = Plain(params, {})
for x, y in batches(70):
    F.mse_loss(model(x.bfloat16()).float(), y).backward()
    opt.step()
    opt.zero_grad()
