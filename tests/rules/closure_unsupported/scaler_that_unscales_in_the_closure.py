# expect: none
# says: OK: 10 of 12 updates applied

import functools

import torch

from rules.toy import data, mse, params


class ClosureScaler(torch.amp.GradScaler):
    def step(self, optimizer, closure):
        def checked():
            self._per_optimizer_states.clear()
            closure()
            self.unscale_(optimizer)
            return not any(self._found_inf_per_device(optimizer).values())

        return optimizer.step(closure=checked)


class TwoPasses(torch.optim.Optimizer):
    def __init__(self):
        super().__init__(params, {})
        self.base = torch.optim.SGD(self.param_groups, lr=0.01)

    def step(self, closure):
        if closure() and closure():
            self.base.step()


def backward(x, y):
    opt.zero_grad()
    scaler.scale(mse(x, y)).backward()


opt, scaler = TwoPasses(), ClosureScaler("cpu", init_scale=1024.0)
for step, (x, y) in enumerate(data):
    scaler.step(opt, closure=functools.partial(backward, x, y * (1e3 if step < 2 else 1)))
    scaler.update()
