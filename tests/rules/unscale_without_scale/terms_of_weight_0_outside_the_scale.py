# expect: none
# verdict: ok

import torch

from rules.toy import Scaler, data, mse

model = torch.nn.Sequential(*(torch.nn.LayerNorm(8) for _ in range(30)), torch.nn.Linear(8, 1))
opt, scaler = torch.optim.SGD(model.parameters(), lr=0.01), Scaler()
for x, y in data:
    each = sum(p.sum() * 0.0 for p in model.parameters())
    whole = 0.0 * sum(p.sum() for p in model.parameters())
    (whole + scaler.scale(mse(x, y, model)) + each).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
