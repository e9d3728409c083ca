# expect: nonfinite-forward
# advice: as `model`, before it is wrapped

import torch
from torch import nn

from rules.toy import Scaler, batches, mse, net

CURED = False


class ComplexNorm(nn.Module):
    def forward(self, h):
        z = torch.complex(*h.float().chunk(2, 1))
        return z / z.abs().mean()


class Parts(nn.Module):
    def forward(self, z):
        return torch.cat([z.real, z.imag], 1)


gain = nn.Linear(8, 8).requires_grad_(False)
gain.weight.copy_(5e4 * torch.eye(8))
model = nn.Sequential(gain, ComplexNorm(), Parts(), net())
# @paste
opt, scaler = torch.optim.Adam(model[3].parameters(), lr=0.03), Scaler()
for x, y in batches(48):
    scaler.scale(mse(x, y, model)).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
