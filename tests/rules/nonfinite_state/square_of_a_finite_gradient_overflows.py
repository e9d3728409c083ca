# expect: nonfinite-state
# says: the square of so large a number overflows fp32

import torch

from rules.toy import data, model, params

opt = torch.optim.Adam(params)
for x, _ in data:
    opt.zero_grad()
    (model(x) + 60).exp().mean().backward()
    opt.step()
