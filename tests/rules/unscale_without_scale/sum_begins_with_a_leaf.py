# expect: none
# verdict: ok

import torch

from rules.toy import Scaler, data, mse, sgd

opt = sgd()
scaler = Scaler()
for x, y in data:
    opt.zero_grad()
    total = torch.tensor(0.0, requires_grad=True)
    for weight in (1.0, 0.1):
        total = total + weight * scaler.scale(mse(x, y))
    total.backward()
    scaler.step(opt)
    scaler.update()
