# expect: nonfinite-input
# exit: 1
# backends: cpu torch

import torch

from rules.toy import Picking, Scaler, data, mse

model = Picking()
opt, scaler = torch.optim.SGD(model.parameters(), lr=0.01), Scaler()
for i, (x, y) in enumerate(data):
    opt.zero_grad()
    scaler.scale(mse(x.sqrt() if i == 0 else x, y, model)).backward()
    scaler.step(opt)
    scaler.update()
