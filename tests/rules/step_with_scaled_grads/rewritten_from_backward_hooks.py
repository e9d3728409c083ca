# expect: none
# verdict: unchecked
# says: still carry the scale

import torch

from rules.toy import Scaler, data, model, mse, params


class FromHooks(torch.optim.SGD):
    """Sums what a backward hook has taken, as Opacus does."""

    taken = 0

    def take(self, module, given, outputs):
        self.taken = self.taken + outputs[0].float().sum(0)

    def step(self):
        for p in params:
            p.grad = self.taken.clamp(-9, 9) + torch.randn_like(p)
        self.taken = 0
        inner.step()


inner, opt = torch.optim.SGD(params, lr=1e-6), FromHooks(params)
opt.param_groups = inner.param_groups
model[2].register_full_backward_hook(opt.take)
scaler = Scaler()
for x, y in data:
    opt.zero_grad()
    scaler.scale(mse(x, y)).backward()
    scaler.step(opt)
    scaler.update()
