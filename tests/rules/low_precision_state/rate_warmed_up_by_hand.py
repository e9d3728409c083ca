# expect: none

import torch
import torch.nn.functional as F

from rules.toy import batches, model, params

model.bfloat16()
opt = torch.optim.AdamW(params, lr=1e-5, betas=(0.9, 0.95))
for x, y in batches(8):
    F.mse_loss(model(x.bfloat16()).float(), y).backward()
    opt.step()
    opt.zero_grad()
    opt.param_groups[0]["lr"] += 1e-3
