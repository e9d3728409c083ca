# expect: no-gradients
# advice: optimizer

import torch

from rules.toy import Scaler, batches, mse, net, params

CURED = False
other = net()
opt = torch.optim.Adam(params if CURED else other.parameters(), lr=0.03)
scaler = Scaler()
for x, y in batches(48):
    scaler.scale(mse(x, y)).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
