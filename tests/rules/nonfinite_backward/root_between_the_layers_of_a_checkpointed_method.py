# expect: nonfinite-backward layer=1 op=sqrt line=@fault

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from rules.toy import Scaler, data, mse


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(8, 8), nn.Linear(8, 1)

    def run(self, x):
        hidden = self.first(x)
        hidden = torch.sqrt(hidden * (hidden > 0))  # @fault
        return self.second(hidden)

    def forward(self, x):
        return checkpoint(self.run, x, use_reentrant=True)


model = nn.Sequential(nn.Linear(8, 8), Block())
opt, scaler = torch.optim.SGD(model.parameters(), lr=0.01), Scaler()
for x, y in data[:6]:
    opt.zero_grad()
    scaler.scale(mse(x, y, model)).backward()
    scaler.step(opt)
    scaler.update()
