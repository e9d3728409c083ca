# expect: low-precision-state
# backends: cpu torch
# says: never decays

import torch
import torch.nn.functional as F

from rules.toy import batches, model, params

model.bfloat16()
opt = torch.optim.AdamW(params, lr=0.01)
for x, y in batches(4):
    F.mse_loss(model(x.bfloat16()).float(), y).backward()
    opt.step()
    opt.zero_grad()
