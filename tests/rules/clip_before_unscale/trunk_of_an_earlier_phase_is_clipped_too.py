# expect: clip-before-unscale line=@fault
# says: or in one that no longer steps

import torch

from rules.toy import Scaler, data, model, mse, params

scaler = Scaler(1024.0)
phases = [torch.optim.SGD(part.parameters(), lr=0.01) for part in (model, model[2])]
for opt in phases:
    for x, y in data:
        model.zero_grad()
        scaler.scale(mse(x, y)).backward()
        scaler.unscale_(opt)
        torch.nn.utils.clip_grad_norm_(params, 1.0)  # @fault
        scaler.step(opt)
        scaler.update()
