# expect: missing-zero-grad
# advice: zero_grad()

import torch

from rules.toy import batches, mse, params

CURED = False
opt = torch.optim.Adam(params, lr=0.03)
for x, y in batches(48):
    mse(x, y).backward()
    opt.step()
    if CURED:
        opt.zero_grad()
