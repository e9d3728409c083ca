# expect: nonfinite-input
# backends: cpu torch
# says: a logarithm of 0

import torch

from rules.toy import Scaler, batches, mse, sgd

opt, scaler = sgd(), Scaler()
for i, (x, y) in enumerate(batches(24), 1):
    x[3] = -torch.inf if i % 8 == 0 else x[3]
    opt.zero_grad()
    scaler.scale(mse(x, y)).backward()
    scaler.step(opt)
    scaler.update()
