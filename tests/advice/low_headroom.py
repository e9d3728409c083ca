# expect: low-headroom
# advice: ormalise

import torch
from torch import nn

from rules.toy import Scaler, amp, batches, mse, params

CURED = False
side = nn.Linear(1, 1, bias=False)
nn.init.ones_(side.weight)
opt = torch.optim.Adam(params, lr=0.03)
scaler = Scaler()
for i, (x, y) in enumerate(batches(48)):
    with amp():
        drift = torch.full([1, 1], 1000.0 * (i + 1))
        side(drift.sign() if CURED else drift)
    scaler.scale(mse(x, y)).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
