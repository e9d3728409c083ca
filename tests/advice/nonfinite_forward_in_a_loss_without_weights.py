# expect: nonfinite-forward
# advice: as `model`, before it is wrapped

import torch

from rules.toy import Scaler, amp, batches, net


class SquaredError(torch.nn.Module):
    def forward(self, guess, y):
        error = 255 * (guess - y.to(guess.dtype))
        return (error * error).float().mean() / 255**2


CURED = False
network, model = net(), SquaredError()
# @paste
opt, scaler = torch.optim.Adam(network.parameters(), lr=0.03), Scaler(1.0)
for x, y in batches(48):
    with amp():
        loss = model(network(x), y)
    scaler.scale(loss).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
