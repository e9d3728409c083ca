# expect: none
# says: in fp32.

import torch
import torch.nn.functional as F

from rules.toy import data


class Rounded(torch.nn.Linear):
    def forward(self, x):
        return F.linear(x, self.weight.half().float(), self.bias)


model = Rounded(8, 1)
opt = torch.optim.SGD(model.parameters(), lr=0.01)
for x, y in data:
    opt.zero_grad()
    F.mse_loss(model(x), y).backward()
    opt.step()
