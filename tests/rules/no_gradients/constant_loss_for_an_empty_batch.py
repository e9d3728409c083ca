# expect: no-gradients line=@fault
# exit: 1
# says: Its loss may be a constant

import torch

from rules.toy import Scaler, data, mse, sgd

opt, scaler = sgd(), Scaler()
for i, (x, y) in enumerate(data):
    loss = torch.tensor(0.0, requires_grad=True) if i == 5 else mse(x, y)
    scaler.scale(loss).backward()
    scaler.step(opt)  # @fault
    scaler.update()
    opt.zero_grad()
