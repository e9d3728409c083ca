# expect: none

import torch

from rules.toy import batches, model, params

opt = torch.optim.Adam(params, lr=0.02, maximize=True)
for x, y in batches(200):
    reward = torch.exp(-5 * (model(x) - y) ** 2).mean()
    reward.backward()
    opt.step()
    opt.zero_grad()
