# expect: nonfinite-forward
# advice: as `model`, before it is wrapped

import torch
from torch import nn

from rules.toy import Scaler, batches, mse, net

CURED = False


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.inner = nn.LayerNorm(8), nn.Linear(8, 8)

    def forward(self, x):
        return (self.inner(self.norm(x)) + 10 * x.half()) * 1e4


model = nn.Sequential(Block().requires_grad_(False), nn.LayerNorm(8), net())
# @paste
opt = torch.optim.Adam(model[2].parameters(), lr=0.03)
scaler = Scaler()
for x, _ in batches(48):
    scaler.scale(mse(x, x[:, :1] - x[:, 1:2], model)).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
model(x)  # as a validation in fp32 does
