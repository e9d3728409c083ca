# expect: nonfinite-forward
# allow: death-spiral
# says: It began after just 1 applied update, and came on most batches since: first try a lower learning rate

import torch
from torch import nn

from rules.toy import Scaler, batches, mse

model = nn.Sequential(nn.Linear(8, 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 1))
opt, scaler = torch.optim.Adam(model.parameters(), lr=30), Scaler(64.0)
for x, y in batches(20):
    scaler.scale(mse(x, y, model)).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
