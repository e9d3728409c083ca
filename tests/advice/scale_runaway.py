# expect: scale-runaway
# advice: enabled=(dtype == torch.float16)

import torch
import torch.nn.functional as F

from rules.toy import Scaler, batches, model, params

CURED = False
dtype = torch.bfloat16
opt = torch.optim.Adam(params, lr=0.03)
scaler = Scaler(growth_interval=1, enabled=not CURED or dtype == torch.float16)
for x, y in batches(48):
    with torch.autocast("cpu", dtype=dtype):
        loss = F.mse_loss(model(x), y)
    scaler.scale(loss).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
