# expect: nonfinite-forward
# advice: as `model`, before it is wrapped

import torch
from torch import nn

from rules.toy import Scaler, batches, mse, net


class Branches(nn.Module):
    def __init__(self):
        super().__init__()
        self.left, self.right, self.norm = nn.Linear(8, 8), nn.Linear(8, 8), nn.LayerNorm(8)
        for branch in self.left, self.right:
            nn.init.eye_(branch.weight).data.mul_(300)

    def forward(self, x):
        return self.norm(self.left(x) + self.right(x))


CURED = False
model = nn.Sequential(Branches().requires_grad_(False), net())
# @paste
opt, scaler = torch.optim.Adam(model[1].parameters(), lr=0.03), Scaler()
for x, _ in batches(48):
    scaler.scale(mse(300 * x, x[:, :1] - x[:, 1:2], model)).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
