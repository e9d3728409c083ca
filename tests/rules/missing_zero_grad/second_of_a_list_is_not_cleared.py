# expect: missing-zero-grad
# says: Of the 2 optimizers that are stepped at line 13, the one that was made last

import torch

from rules.toy import batches, mse, params

opts = [torch.optim.SGD(each, lr=0.001) for each in (params[:2], params[2:])]
for x, y in batches(80):
    opts[0].zero_grad()
    mse(x, y).backward()
    for opt in opts:
        opt.step()
