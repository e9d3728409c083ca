# expect: nonfinite-forward
# advice: do so with autocast off

import contextlib

import torch

from rules.toy import Scaler, amp, batches, model, params

CURED = False
opt, scaler = torch.optim.Adam(params, lr=0.03), Scaler(1.0)
for x, y in batches(48):
    with amp():
        error = 255 * (model(x).float() - y)
    with contextlib.nullcontext() if CURED else amp():
        smooth = torch.nn.functional.conv1d(error.T, torch.ones(1, 1, 2))
        loss = (smooth * smooth).float().mean() / 255**2
    scaler.scale(loss).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
