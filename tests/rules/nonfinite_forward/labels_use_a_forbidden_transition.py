# expect: nonfinite-forward layer=1
# says: a weight has -inf
# says: Repair their labels

import torch
from torch import nn

from rules.toy import Scaler, amp, data


class Chain(nn.Module):
    def __init__(self):
        super().__init__()
        self.transitions = nn.Parameter(torch.zeros(2, 2))
        self.transitions.data[0, 1] = -torch.inf

    def forward(self, scores, tags):
        return (self.transitions[tags[0], tags[1]] - scores.float().square()).mean()


model = nn.ModuleList([nn.Linear(8, 1), Chain()])
model.forward = lambda x, tags: -model[1](model[0](x), tags)
opt, scaler = torch.optim.SGD(model.parameters(), lr=0.01), Scaler()
for i, (x, _) in enumerate(data):
    opt.zero_grad()
    with amp():
        loss = model(x, torch.tensor([0, int(i == 8)]))
    scaler.scale(loss).backward()
    scaler.step(opt)
    scaler.update()
