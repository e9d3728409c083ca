# expect: nonfinite-backward
# allow: nonfinite-state
# says: It is born in this layer's backward

import torch
import torch.nn.functional as F
from torch import nn

from rules.toy import data, model


class Tempered(nn.Module):
    def __init__(self):
        super().__init__()
        self.heat, self.rest = nn.Parameter(torch.zeros(())), model

    def forward(self, x):
        return self.rest(x + 0 * self.heat.sqrt())


tempered = Tempered()
opt = torch.optim.SGD(tempered.parameters(), lr=0.01)
for x, y in data:
    F.mse_loss(tempered(x), y).backward()
    opt.step()
    opt.zero_grad()
