# expect: absorbed-overflow
# options: --precision

import torch.nn.functional as F

from rules.toy import data, mse, sgd

opt = sgd()
for x, y in data:
    mse(x, y).backward()
    opt.step()
    opt.zero_grad()
    large = 300 * x.half()
    F.normalize(30 * large.reshape(1, -1), eps=1e-3)
