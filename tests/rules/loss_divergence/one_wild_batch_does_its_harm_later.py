# expect: loss-divergence
# says: Go back to before step 81.

import torch
import torch.nn.functional as F
from torch import nn

from rules.toy import batches

model = nn.Linear(8, 1)
opt = torch.optim.Adam(model.parameters(), lr=0.15)
for step, (x, y) in enumerate(batches(160), 1):
    noisy = y + 0.2 * torch.randn_like(y)
    F.mse_loss(model(x), noisy * (1e5 if step == 81 else 1)).backward()
    opt.step()
    opt.zero_grad()
