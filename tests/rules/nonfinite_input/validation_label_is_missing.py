# expect: nonfinite-input

import torch
from torch import nn

from rules.toy import data, model, sgd

opt, criterion = sgd(), nn.MSELoss()
held_out = [(x, y.index_fill(0, torch.tensor(3), torch.nan)) for x, y in data[:2]]
for _epoch in range(3):
    for x, y in data:
        criterion(model(x), y).backward()
        opt.step()
        opt.zero_grad()
    with torch.no_grad():
        for x, y in held_out:
            criterion(model(x), y)
