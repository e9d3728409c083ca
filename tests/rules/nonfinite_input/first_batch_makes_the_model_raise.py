# expect: nonfinite-input
# exit: 1
# backends: cpu torch

import torch
from torch import nn

from rules.toy import Scaler, data, mse


class Picking(nn.Module):
    def __init__(self):
        super().__init__()
        self.scores, self.out = nn.Linear(8, 4), nn.Linear(4, 1)

    def forward(self, x):
        weights = self.scores(x).float().softmax(-1)
        return self.out(weights * torch.multinomial(weights, 1))


model = Picking()
opt, scaler = torch.optim.SGD(model.parameters(), lr=0.01), Scaler()
for i, (x, y) in enumerate(data):
    opt.zero_grad()
    scaler.scale(mse(x.sqrt() if i == 0 else x, y, model)).backward()
    scaler.step(opt)
    scaler.update()
