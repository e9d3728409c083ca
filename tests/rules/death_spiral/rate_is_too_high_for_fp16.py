# expect: nonfinite-forward
# expect: death-spiral
# says: so a wider type will not help. If it grew over several steps, lower the learning rate
# says: Resume from before the loss rose.

import torch
from torch import nn

from rules.toy import Scaler, batches, mse

model = nn.Sequential(nn.Linear(8, 32), nn.ReLU(), nn.Linear(32, 1))
opt, scaler = torch.optim.SGD(model.parameters(), lr=0.3, momentum=0.9), Scaler(64.0)
for x, y in batches(60):
    scaler.scale(mse(x, y, model)).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
