# expect: missing-zero-grad line=@fault
# says: Call zero_grad() on the optimizer that is stepped

import torch

from rules.toy import Scaler, data, model, mse, params

scaler = Scaler(64.0)
head, whole = torch.optim.SGD(model[2].parameters(), lr=0.01), torch.optim.SGD(params, lr=0.01)
for x, y in data:
    head.zero_grad()
    scaler.scale(mse(x, y)).backward()  # @fault
    scaler.step(whole)
    scaler.update()
