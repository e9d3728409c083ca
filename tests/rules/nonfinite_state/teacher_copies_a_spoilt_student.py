# expect: nonfinite-input
# expect: nonfinite-state
# says: weight of student
# backends: cpu torch

import torch
from torch import nn

from rules.toy import batches


class Pair(nn.Module):
    def __init__(self):
        super().__init__()
        self.teacher, self.student = nn.Linear(8, 4).requires_grad_(False), nn.Linear(8, 4)

    def forward(self, x):
        return (self.teacher(x) - self.student(x)).square().mean()


pair = Pair()
opt = torch.optim.SGD(pair.student.parameters(), lr=0.01)
for i, (x, _) in enumerate(batches(16)):
    opt.zero_grad()
    pair(x.sqrt() if i == 9 else x).backward()
    opt.step()
    pair.teacher.weight.lerp_(pair.student.weight.detach(), 0.1)
