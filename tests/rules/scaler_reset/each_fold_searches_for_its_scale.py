# expect: none
# says: start-up overflows in all; scale

import torch

from rules.toy import Scaler, amp, net

for _ in range(3):
    model = net()
    opt, scaler = torch.optim.SGD(model.parameters(), lr=1e-6), Scaler(2.0**18)
    for _ in range(20):
        with amp():
            loss = model(torch.ones(1, 8)).float().sum()
        scaler.scale(loss).backward()
        scaler.step(opt)
        scaler.update()
        opt.zero_grad()
