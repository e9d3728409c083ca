# expect: none

import torch

from rules.toy import data, model, mse

opt = torch.optim.SGD(model[2].parameters(), lr=0.01)
for x, y in data:
    opt.zero_grad()
    mse(x, y).backward()
    opt.step()
