# expect: none

import torch

from rules.toy import batches, model, params

weights = torch.ones(16, 1, requires_grad=True)
opts = torch.optim.Adam(params, lr=0.02), torch.optim.Adam([weights], lr=0.1, maximize=True)
for x, y in batches(200):
    (weights * (model(x) - y - 2 * torch.randn_like(y))).square().mean().backward()
    for opt in opts:
        opt.step()
        opt.zero_grad()
