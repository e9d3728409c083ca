# expect: nonfinite-state
# says: between line 17 and the step
# backends: cpu torch

import torch

from rules.toy import Scaler, data, model, mse, params

offset = torch.nn.Linear(8, 1)
opts, scaler = [torch.optim.SGD(each, lr=0.01) for each in (offset.parameters(), params)], Scaler(2.0**24)
for x, y in data[:4]:
    model.zero_grad()
    offset.zero_grad()
    loss = mse(x, y) + offset(x).square().mean()
    scaler.scale(loss).backward()
    for opt in opts:
        scaler.unscale_(opt)
    torch.nn.utils.clip_grad_norm_([*offset.parameters(), *params], 1.0)
    for opt in opts:
        scaler.step(opt)
    scaler.update()
