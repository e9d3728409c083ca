# expect: nonfinite-input
# exit: 1
# says: Keep the bad batch out
# never says: long before

import torch
from torch import nn

from rules.toy import data

model = nn.Sequential(nn.Linear(8, 4), nn.BatchNorm1d(4), nn.Linear(4, 1))
opt = torch.optim.SGD(model.parameters(), lr=0.01)
for i, (x, y) in enumerate(data):
    if i == 9:
        x[2, 3] = float("nan")
    out = model(x)
    assert out.isfinite().all()
    (out - y).square().mean().backward()
    opt.step()
    opt.zero_grad()
