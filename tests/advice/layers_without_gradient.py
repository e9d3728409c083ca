# expect: layers-without-gradient
# advice: use_reentrant=False

import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint

from rules.toy import batches, model, params

CURED = False
opt = torch.optim.Adam(params, lr=0.03)
for x, y in batches(48):
    F.mse_loss(model[2](checkpoint(model[:2], x, use_reentrant=not CURED)), y).backward()
    opt.step()
    opt.zero_grad()
