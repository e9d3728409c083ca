# expect: nonfinite-forward layer=1
# says: a product or a square of such inputs

import torch
from torch import nn

from rules.toy import Scaler, data, mse


class Attention(nn.Module):
    def forward(self, h):
        return (h @ h.T).softmax(-1) @ h


model = nn.Sequential(nn.Linear(8, 8), Attention(), nn.Linear(8, 1))
opt, scaler = torch.optim.SGD(model.parameters(), lr=0.01), Scaler()
for i, (x, y) in enumerate(data):
    scaler.scale(mse(x * (1000 if i == 9 else 1), y, model)).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
