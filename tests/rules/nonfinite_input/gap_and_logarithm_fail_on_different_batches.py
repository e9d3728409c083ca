# expect: nonfinite-input
# expect: nonfinite-forward op=log line=@fault
# says: At step 8 it held 1 NaN

import torch
from torch import nn

from rules.toy import Scaler, batches, mse


class Logarithmic(nn.Module):
    def __init__(self):
        super().__init__()
        self.out = nn.Linear(8, 1)

    def forward(self, x):
        return self.out((x + 10).log())  # @fault


model, data = Logarithmic(), batches(24)
data[7][0][0, 0], data[15][0][0, 0] = torch.nan, -11
opt, scaler = torch.optim.SGD(model.parameters(), lr=0.01), Scaler(16.0)
for x, y in data:
    scaler.scale(mse(x, y, model)).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
