# expect: low-precision-state
# advice: with .float() before the optimizer is built

import torch
import torch.nn.functional as F

from rules.toy import batches, model, params

CURED = False
model.bfloat16()
if CURED:
    model.float()
opt = torch.optim.Adam(params, lr=0.03)
for x, y in batches(48):
    with torch.autocast("cpu"):
        loss = F.mse_loss(model(x), y)
    loss.backward()
    opt.step()
    opt.zero_grad()
