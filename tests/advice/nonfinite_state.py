# expect: nonfinite-state
# advice: Keep the trained weights in fp32

import torch
import torch.nn.functional as F

from rules.toy import batches, model, params

CURED = False
dtype = torch.float32 if CURED else torch.float16
model.to(dtype)
opt = torch.optim.Adam(params, lr=0.03)
for x, y in batches(48):
    F.mse_loss(model(x.to(dtype)), y.to(dtype)).mul(1e-3).backward()
    opt.step()
    opt.zero_grad()
