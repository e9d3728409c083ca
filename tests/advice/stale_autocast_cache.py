# expect: stale-autocast-cache
# advice: torch.clear_autocast_cache()

import torch
import torch.nn.functional as F

from rules.toy import batches, model, params

CURED = False
opt = torch.optim.Adam(params, lr=0.03)
with torch.autocast("cpu"):
    for x, y in batches(48):
        F.mse_loss(model(x), y).backward()
        opt.step()
        if CURED:
            torch.clear_autocast_cache()
        opt.zero_grad()
