# expect: no-gradients line=@fault

import copy

import torch

from rules.toy import data, model, mse

average = copy.deepcopy(model).requires_grad_(False)
opt = torch.optim.SGD(average.parameters(), lr=0.01)
for x, y in data:
    opt.zero_grad()
    mse(x, y).backward()
    opt.step()  # @fault
