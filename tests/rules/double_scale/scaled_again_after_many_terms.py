# expect: double-scale

import torch

from rules.toy import Scaler, data, mse

model = torch.nn.Sequential(*(torch.nn.LayerNorm(8) for _ in range(30)), torch.nn.Linear(8, 1))
opt, scaler = torch.optim.SGD(model.parameters(), lr=0.01), Scaler(8.0)
for x, y in data:
    loss = scaler.scale(mse(x, y, model))
    for p in model.parameters():
        loss = loss + 0.01 * p.pow(2).sum()
    scaler.scale(loss).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
