# expect: nonfinite-input

import torch
from torch import nn

from rules.toy import Scaler, data, mse


class Solver(nn.Module):
    def forward(self, function, state):
        for _ in range(3):
            state = function(state)
        return state


class Equilibrium(nn.Module):
    def __init__(self):
        super().__init__()
        self.inject, self.cell, self.solver = nn.Linear(8, 1), nn.Linear(1, 1), Solver()

    def forward(self, x):
        injected = self.inject(x)
        return self.solver(lambda z: torch.tanh(self.cell(z) + injected), torch.zeros_like(injected))


model = Equilibrium()
opt, scaler = torch.optim.SGD(model.parameters(), lr=0.01), Scaler()
data[7][0][2, 0] = torch.nan
for x, y in data:
    opt.zero_grad()
    scaler.scale(mse(x, y, model)).backward()
    scaler.step(opt)
    scaler.update()
