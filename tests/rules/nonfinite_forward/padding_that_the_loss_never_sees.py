# expect: nonfinite-forward layer=0

import torch
from torch import nn

from rules.toy import Scaler, amp, batches


class Unit(nn.Module):
    def forward(self, x):
        return x / x.norm(dim=-1, keepdim=True)


model = nn.Sequential(Unit(), nn.Linear(8, 1))
opt, scaler = torch.optim.SGD(model.parameters(), lr=0.01), Scaler(64.0)
for step, (x, y) in enumerate(batches(16)):
    x[-1] *= step != 12
    opt.zero_grad()
    with amp():
        loss = (model(x)[:-1].float() - y[:-1]).square().mean()
    scaler.scale(loss).backward()
    scaler.step(opt)
    scaler.update()
