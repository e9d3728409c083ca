# expect: none
# never says: was never stepped

import torch

from rules.toy import data, mse, params, sgd

opt, for_later = sgd(), torch.optim.Adam(params)
for x, y in data:
    mse(x, y).backward()
    opt.step()
    opt.zero_grad()
