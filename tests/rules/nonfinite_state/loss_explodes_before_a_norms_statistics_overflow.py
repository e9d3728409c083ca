# expect: nonfinite-state
# says: The loss had reached
# says: lower the learning rate

import torch
import torch.nn.functional as F
from torch import nn

from rules.toy import data

model = nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 8), nn.BatchNorm1d(8), nn.Linear(8, 1))
opt = torch.optim.SGD(model.parameters(), lr=3)
for x, y in data:
    opt.zero_grad()
    F.mse_loss(model(x), y).backward()
    opt.step()
    if not model[2].running_var.isfinite().all():
        break
