# expect: none
# backends: cpu torch

import contextlib

import torch
from torch import nn

from rules.toy import Scaler, data, mse


class Picking(nn.Module):
    def __init__(self):
        super().__init__()
        self.scores, self.out = nn.Linear(8, 4), nn.Linear(4, 1)

    def forward(self, x):
        return self.out(self.scores(x.nan_to_num()))


model = Picking()
opt, scaler = torch.optim.SGD(model.parameters(), lr=0.01), Scaler()
with contextlib.suppress(RuntimeError):
    model(data[0][0].sqrt()[:, :7])
for x, y in data:
    opt.zero_grad()
    scaler.scale(mse(x.sqrt(), y, model)).backward()
    scaler.step(opt)
    scaler.update()
