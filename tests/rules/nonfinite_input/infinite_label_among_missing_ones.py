# expect: nonfinite-input
# options: --watch-steps 7:9
# says: Look for the samples with inf
# says: At step 8, row 11 (counted from 0)

import torch
import torch.nn.functional as F

from rules.toy import Scaler, amp, data, model, sgd


class Masked(torch.nn.Module):
    def forward(self, guess, y):
        return F.mse_loss(guess[~y.isnan()], y[~y.isnan()])


criterion, opt, scaler = Masked(), sgd(), Scaler(64.0)
for _, y in data:
    y[:3] = torch.nan
data[7][1][11] = torch.inf
for x, y in data:
    with amp():
        loss = criterion(model(x), y.clone())  # an op meets them first, as a move to a device does
    scaler.scale(loss).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
