# expect: layers-without-gradient
# says: use_reentrant=False

import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint

from rules.toy import Transposed, data

trunk, head = Transposed(8, 16), Transposed(16, 1)
opt = torch.optim.SGD([*trunk.parameters(), *head.parameters()], lr=0.01)
for x, y in data:
    F.mse_loss(head(checkpoint(trunk, x, use_reentrant=True)), y).backward()
    opt.step()
    opt.zero_grad()
