# expect: step-with-scaled-grads line=@fault
# says: -> STEP (

import torch

from rules.toy import Scaler, data, model, mse, params

first, second = torch.optim.SGD(params[:2], lr=1e-5), torch.optim.SGD(params[2:], lr=1e-5)
scaler = Scaler()
for x, y in data:
    model.zero_grad()
    scaler.scale(mse(x, y)).backward()
    _ = scaler.step(first), second.step()  # @fault
    scaler.update()
