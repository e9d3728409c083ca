# expect: none
# verdict: crashed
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
        return self.out(self.scores(x.nan_to_num()))


model = Picking()
opt, scaler = torch.optim.SGD(model.parameters(), lr=0.01), Scaler()
for i, (x, y) in enumerate(data):
    opt.zero_grad()
    scaler.scale(mse(x.sqrt()[:, : 7 if i == 9 else 8], y, model)).backward()
    scaler.step(opt)
    scaler.update()
