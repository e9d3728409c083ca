# expect: double-scale

import torch

from rules.toy import Scaler, data, mse, sgd

opt, scaler = sgd(), Scaler(16.0)
for x, y in data:
    opt.zero_grad()
    losses = scaler.scale(torch.stack([mse(x, y), mse(-x, -y)]))
    scaler.scale(losses[0] + losses[1]).backward()
    scaler.step(opt)
    scaler.update()
