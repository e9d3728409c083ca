# options: --watch-steps 5:7
# expect: nonfinite-forward layer=1 line=@fault
# allow: nonfinite-state
# says: The variance of a single value is NaN

import torch
from torch import nn

from rules.toy import Scaler, amp, data


class Whitening(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("running_var", torch.ones(8))

    def forward(self, x):
        variance = x.float().var(0)  # @fault
        self.running_var.lerp_(variance.detach(), 0.1)
        return x / (variance + 1e-3).sqrt()


model = nn.Sequential(nn.Linear(8, 8), Whitening(), nn.Linear(8, 1))
opt, scaler = torch.optim.SGD(model.parameters(), lr=0.01), Scaler()
for step, (x, y) in enumerate(data):
    rows = 1 if step == 5 else len(x)
    opt.zero_grad()
    with amp():
        loss = (model(x[:rows]) - y[:rows]).square().mean()
    scaler.scale(loss).backward()
    scaler.step(opt)
    scaler.update()
