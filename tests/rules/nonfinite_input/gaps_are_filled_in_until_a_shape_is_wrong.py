# expect: none
# verdict: crashed
# exit: 1
# backends: cpu torch

import torch

from rules.toy import Picking, Scaler, data, mse

model = Picking(fills_gaps=True)
opt, scaler = torch.optim.SGD(model.parameters(), lr=0.01), Scaler()
for i, (x, y) in enumerate(data):
    opt.zero_grad()
    scaler.scale(mse(x.sqrt()[:, : 7 if i == 9 else 8], y, model)).backward()
    scaler.step(opt)
    scaler.update()
