# expect: coarse-positions line=@fault
# options: --precision

import torch

from rules.toy import data, mse, sgd

angles = torch.outer(torch.arange(1024).bfloat16(), 0.5 ** torch.arange(8).bfloat16())
table = angles.cos()  # @fault
opt = sgd()
for x, y in data:
    mse(x * table[-16:], y).backward()
    opt.step()
    opt.zero_grad()
