# expect: zero-gradients
# advice: Compute the divisor in fp32

import torch

from rules.toy import batches, model, params

CURED = False
opt = torch.optim.Adam(params, lr=0.03)
for x, y in batches(48):
    count = torch.full([2], 40000.0).half()
    total = (count.float() if CURED else count).sum()
    (5000 * (model(x) - y).square().sum() / total).backward()
    opt.step()
    opt.zero_grad()
