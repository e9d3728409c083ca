# expect: nonfinite-forward layer=scores
# exit: 1
# backends: cpu torch

import torch

from rules.toy import Picking, Scaler, data, mse

model = Picking()
opt, scaler = torch.optim.SGD(model.parameters(), lr=0.01), Scaler()
for i, (x, y) in enumerate(data):
    with torch.no_grad():
        mse(x * 1e6 if i == 9 else x, y, model)
    opt.zero_grad()
    scaler.scale(mse(x, y, model)).backward()
    scaler.step(opt)
    scaler.update()
