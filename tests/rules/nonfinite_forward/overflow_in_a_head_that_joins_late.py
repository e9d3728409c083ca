# expect: nonfinite-forward layer=0
# says: this layer in fp32: add those that follow it

import torch

from rules.toy import Scaler, batches, mse, net, params

late = net()
late[1] = torch.nn.ReLU()
late[0].weight.data *= 100
opt, scaler = torch.optim.SGD([*params, *late.parameters()], lr=0.01), Scaler()
for i, (x, y) in enumerate(batches(24)):
    loss = mse(x, y) + (mse(x * 1e4, y, late) if i in (12, 18) else 0)
    scaler.scale(loss).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
