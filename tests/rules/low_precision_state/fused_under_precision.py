# expect: low-precision-state
# options: --precision
# verdict: unchecked
# says: could not see into the fused optimizer

import torch
import torch.nn.functional as F

from rules.toy import data, model

opt = torch.optim.AdamW(model.bfloat16().parameters(), lr=1e-5, fused=True)
for x, y in data:
    F.mse_loss(model(x.bfloat16()).float(), y).backward()
    opt.step()
    opt.zero_grad()
