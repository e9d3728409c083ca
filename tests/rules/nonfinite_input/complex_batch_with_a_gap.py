# expect: nonfinite-input
# options: --watch-steps 8:8
# says: row 5

import torch

from rules.toy import data

torch.manual_seed(0)
lift = torch.nn.Linear(8, 1, dtype=torch.cfloat)
opt = torch.optim.SGD(lift.parameters(), lr=0.01)
for i, (x, y) in enumerate(data):
    spectrum = torch.fft.fft(x)
    if i == 7:
        spectrum[5, 2] = float("nan")
    loss = (lift(spectrum).abs() - y).square().mean()
    loss.backward()
    if loss.isfinite():
        opt.step()
    opt.zero_grad()
