# expect: none

import torch.nn.functional as F

from rules.toy import batches, model, sgd

opt = sgd()
for x, y in batches(24):
    F.relu((model(x) - y).abs() - 100).mean().backward()
    opt.step()
    opt.zero_grad()
