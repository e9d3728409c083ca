# expect: none

import torch
from torch import nn

from rules.toy import data, model, mse

gain = nn.Parameter(torch.ones(()))
opt = torch.optim.SGD([gain, *model[2].parameters()], lr=0.01)
for step, (x, y) in enumerate(data):
    loss = mse(x, y)
    (loss * gain if step % 2 == 0 else loss).backward()
    opt.step()
    opt.zero_grad()
