# expect: none

import torch

from rules.toy import data, model, mse, params


class FromHooks(torch.optim.SGD):
    """Sums what a backward hook has taken, as Opacus does, and steps on every second call."""

    taken, calls = 0, 0

    def take(self, module, given, outputs):
        self.taken = self.taken + outputs[0].float().sum(0)

    def step(self):
        self.calls += 1
        if self.calls % 2 == 0:
            for p in params:
                p.grad = self.taken.clamp(-9, 9) + torch.randn_like(p)
            self.taken = 0
            inner.step()


inner, opt = torch.optim.SGD(params, lr=1e-6), FromHooks(params)
opt.param_groups = inner.param_groups
model[2].register_full_backward_hook(opt.take)
for x, y in data:
    opt.zero_grad()
    mse(x, y).backward()
    opt.step()
