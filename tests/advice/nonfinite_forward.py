# expect: nonfinite-forward
# advice: as `model`, before it is wrapped

import copy

import torch
from torch import nn

from rules.toy import Scaler, batches, mse, net

CURED = False
trunk = nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 8), nn.Identity(), nn.LayerNorm(8)).requires_grad_(False)
for layer in trunk[:2]:
    layer.weight.copy_(300 * torch.eye(8))
model = nn.Sequential(trunk.half(), net())
# @paste
model = copy.deepcopy(model)  # as for a moving average, which must not call the original's layers
for layer in trunk[:2]:
    layer.weight.fill_(float("nan"))
opt = torch.optim.Adam(model[1].parameters(), lr=0.03)
scaler = Scaler()
for x, _ in batches(48):
    scaler.scale(mse(x, x[:, :1] - x[:, 1:2], model)).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
