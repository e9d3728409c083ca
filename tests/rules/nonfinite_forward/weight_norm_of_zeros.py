# expect: nonfinite-forward op=weight_norm
# says: leave the direction random

import torch

from rules.toy import Scaler, batches, model, mse

torch.nn.init.zeros_(model[2].weight)
torch.nn.utils.parametrizations.weight_norm(model[2])
opt, scaler = torch.optim.SGD(model.parameters(), lr=0.01), Scaler()
for x, y in batches(4):
    opt.zero_grad()
    scaler.scale(mse(x, y)).backward()
    scaler.step(opt)
    scaler.update()
