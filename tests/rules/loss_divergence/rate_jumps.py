# expect: loss-divergence
# says: --precision

import torch
import torch.nn.functional as F

from rules.toy import batches, model, params

opt = torch.optim.Adam(params, lr=0.02)
for i, (x, y) in enumerate(batches(200)):
    opt.param_groups[0]["lr"] = 0.02 if i < 100 else 10.0
    with torch.autocast("cpu"):
        loss = F.mse_loss(model(x), y)
    loss.backward()
    opt.step()
    opt.zero_grad()
