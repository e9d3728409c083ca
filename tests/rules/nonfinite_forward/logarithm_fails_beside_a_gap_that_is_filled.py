# expect: nonfinite-forward op=log line=@fault
# says: on 3 of 24 updates, from step 8 to 24

import torch
from torch import nn

from rules.toy import Scaler, amp, batches


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.tests, self.cost = nn.Linear(8, 1), nn.Linear(1, 1)

    def forward(self, tests, cost):
        return self.tests(tests.nan_to_num()) + self.cost(cost.log())  # @fault


model = Net()
opt, scaler = torch.optim.SGD(model.parameters(), lr=0.01), Scaler()
for i, (tests, _) in enumerate(batches(24), 1):
    cost = torch.ones(16, 1)
    if i % 8 == 0:
        tests[1, 2], cost[5] = torch.nan, -1
    with amp():
        loss = model(tests, cost).float().square().mean()
    scaler.scale(loss).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
