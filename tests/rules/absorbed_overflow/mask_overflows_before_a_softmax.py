# expect: none
# options: --precision

import torch

from rules.toy import data, mse, sgd

opt = sgd()
for x, y in data:
    mse(x, y).backward()
    opt.step()
    opt.zero_grad()
    large = 300 * x.half()
    scores = torch.full_like(large, torch.finfo(torch.float16).min).triu(1) - large.abs()
    scores.softmax(-1).sum().item()
