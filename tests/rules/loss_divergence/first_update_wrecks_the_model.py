# expect: loss-divergence
# says: Go back to before step 2.

import torch
import torch.nn.functional as F
from torch import nn

from rules.toy import batches

model = nn.Sequential(nn.Linear(8, 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 1))
opt = torch.optim.Adam(model.parameters(), lr=10)
for x, y in batches(30):
    F.mse_loss(model(x), y).backward()
    opt.step()
    opt.zero_grad()
