# expect: none
# says: Optimizer 2, in the order in which they were made, got gradients from 12 backward passes

import torch

from rules.toy import Scaler, data, model, mse, net, sgd

head = net(1)
opt, head_opt, scaler = sgd(), torch.optim.SGD(head.parameters(), lr=0.01), Scaler()
for x, y in data:
    scaler.scale(mse(model(x), y, head)).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
    head_opt.zero_grad()
