# expect: missing-zero-grad line=@fault
# says: 1 error

import torch

from rules.toy import data, mse, sgd

gate = torch.ones((), requires_grad=True)
opt, search = sgd(), torch.optim.SGD([gate], lr=0.01)
for x, y in data:
    search.zero_grad()
    mse(x * gate, y).backward()
    search.step()
    mse(x * gate, y).backward()  # @fault
    opt.step()
