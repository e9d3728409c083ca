# expect: clip-before-unscale line=@fault
# says: The optimizer that is stepped at line 16
# says: Each optimizer whose gradients are touched there needs its own.

import torch

from rules.toy import Scaler, data, model, mse, params

body, head = torch.optim.SGD(params[:2], lr=0.01), torch.optim.SGD(params[2:], lr=0.01)
scaler = Scaler()
for x, y in data:
    scaler.scale(mse(x, y)).backward()
    scaler.unscale_(body)
    torch.nn.utils.clip_grad_norm_(params, 1.0)  # @fault
    scaler.step(body)
    scaler.step(head)
    scaler.update()
    model.zero_grad()
