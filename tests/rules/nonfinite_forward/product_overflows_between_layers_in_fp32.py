# expect: nonfinite-forward op=matmul
# says: Autocast casts this op's input to fp16

import torch
from torch import nn

from rules.toy import Scaler, batches, mse


class Wide(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.ones(8))

    def forward(self, x):
        return ((x * self.gain) @ torch.ones(8, 1)).float()


model = Wide()
opt, scaler = torch.optim.SGD(model.parameters(), lr=0.01), Scaler(64.0)
for i, (x, y) in enumerate(batches(16), 1):
    x[2, 2] = 1e6 if i % 8 == 0 else 0
    scaler.scale(mse(x, y, model)).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
