# expect: missing-zero-grad
# says: just before its own

import torch
from torch import nn

from rules.toy import data, mse, net

G, D = net(8, 8), net()
turns = [(torch.optim.Adam(G.parameters()), nn.Sequential(G, D)), (torch.optim.Adam(D.parameters()), D)]
for x, y in data:
    for opt, network in turns:
        mse(x, y, network).backward()
        opt.step()
        opt.zero_grad()
