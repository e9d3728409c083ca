# expect: nonfinite-input
# says: on 3 of 24 updates

import torch
from torch import nn

from rules.toy import Scaler, batches, mse


class Sorting(nn.Module):
    def __init__(self):
        super().__init__()
        self.out = nn.Linear(8, 1)

    def forward(self, x):
        return self.out(torch.tensor([sorted(row) for row in x.tolist()]))


model = Sorting()
opt, scaler = torch.optim.SGD(model.parameters(), lr=0.01), Scaler()
for i, (x, y) in enumerate(batches(24), 1):
    x[0, 0] = 0 if i % 8 else torch.nan
    scaler.scale(mse(x, y, model)).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
