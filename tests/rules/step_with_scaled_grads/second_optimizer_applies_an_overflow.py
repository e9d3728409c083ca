# expect: step-with-scaled-grads line=@fault
# says: 262,144 times too large

import torch

from rules.toy import Scaler, batches, model, mse, params

body, head = torch.optim.SGD(params[:2], lr=0.01), torch.optim.SGD(params[2:], lr=0.01)
scaler = Scaler(2.0**18)
for x, y in batches(50):
    model.zero_grad()
    scaler.scale(mse(x, y)).backward()
    scaler.step(body)
    head.step()  # @fault
    scaler.update()
