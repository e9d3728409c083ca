# expect: none

import torch

from rules.toy import batches, model, sgd

opt = sgd()
for i, (x, y) in enumerate(batches(24)):
    ((model(x) - y).square() * torch.full_like(y, i % 3 > 0)).mean().backward()
    opt.step()
    opt.zero_grad()
