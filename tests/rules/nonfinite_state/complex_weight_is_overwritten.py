# expect: nonfinite-state
# says: weight of Linear

import torch

from rules.toy import data

lift = torch.nn.Linear(8, 1, dtype=torch.cfloat)
opt = torch.optim.SGD(lift.parameters(), lr=0.001)
for i, (x, y) in enumerate(data):
    (lift(torch.fft.fft(x)).abs() - y).square().mean().backward()
    opt.step()
    opt.zero_grad()
    if i == 7:
        lift.weight.data[0, 2] = float("nan")
