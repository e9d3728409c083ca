# expect: clip-before-unscale line=@fault
# expect: double-unscale
# says: An unscale_ for another optimizer reaches only some
# says: give unscale_ the one that is

import torch

from rules.toy import Scaler, data, model, mse, params

scaler = Scaler(64.0)
head, whole = torch.optim.SGD(model[2].parameters(), lr=0.01), torch.optim.SGD(params, lr=0.01)
for x, y in data:
    whole.zero_grad()
    scaler.scale(mse(x, y)).backward()
    scaler.unscale_(head)
    torch.nn.utils.clip_grad_norm_(params, 1.0)  # @fault
    scaler.step(whole)
    scaler.update()
