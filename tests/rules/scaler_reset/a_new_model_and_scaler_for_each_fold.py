# expect: none
# says: (first of 2 optimizers; the other applied 16 of 16)

import torch

from rules.toy import Scaler, batches, mse, net

for _ in range(2):
    model = net()
    opt, scaler = torch.optim.SGD(model.parameters(), lr=0.01), Scaler(64.0)
    for x, y in batches(16):
        scaler.scale(mse(x, y, model)).backward()
        scaler.step(opt)
        scaler.update()
        opt.zero_grad()
