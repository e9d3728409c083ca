# expect: nonfinite-forward
# allow: low-headroom
# backends: torch
# says: input max 104, output inf

import torch

from rules.toy import Scaler, amp

layer = torch.nn.Linear(1, 1, bias=False)
torch.nn.init.constant_(layer.weight, 32)
opt, scaler = torch.optim.SGD(layer.parameters(), lr=32 / 104), Scaler(1.0)
for _ in range(20):
    with amp():
        loss = -layer(torch.full((1, 1), 104.0)).float().sum()
    scaler.scale(loss).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
