# expect: none
# options: --precision
# verdict: unchecked
# says: Add --no-compile

import torch

from rules.toy import data, model, mse, sgd

network = torch.compile(model, backend="eager")
opt = sgd()
for x, y in data:
    mse(x, y, network).backward()
    opt.step()
    opt.zero_grad()
