# expect: nonfinite-forward op=log

import torch
from torch import nn

from rules.toy import Scaler, batches, mse


class Filling(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.rest = nn.Linear(1, 1), nn.Linear(8, 1)

    def forward(self, x):
        filled = x.nan_to_num()
        return self.first(filled[:, :1].log()) + self.rest(filled)


model = Filling()
opt, scaler = torch.optim.SGD(model.parameters(), lr=0.01), Scaler(64.0)
for i, (x, y) in enumerate(batches(24), 1):
    x[:, 0] = 1
    x[0, 5] = torch.nan
    if i % 8 == 0:
        x[3, 0] = -1
    scaler.scale(mse(x, y, model)).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
