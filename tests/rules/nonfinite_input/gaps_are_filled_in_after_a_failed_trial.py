# expect: none
# backends: cpu torch

import contextlib

import torch

from rules.toy import Picking, Scaler, data, mse

model = Picking(fills_gaps=True)
opt, scaler = torch.optim.SGD(model.parameters(), lr=0.01), Scaler()
with contextlib.suppress(RuntimeError):
    model(data[0][0].sqrt()[:, :7])
for x, y in data:
    opt.zero_grad()
    scaler.scale(mse(x.sqrt(), y, model)).backward()
    scaler.step(opt)
    scaler.update()
