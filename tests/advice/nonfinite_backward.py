# expect: nonfinite-backward
# advice: Add a small epsilon under the root

import torch

from rules.toy import Scaler, amp, batches, model, params

CURED = False
opt = torch.optim.Adam(params, lr=0.03)
scaler = Scaler()
for x, y in batches(48):
    with amp():
        error = (model(x).float() - y).square() * (torch.arange(16)[:, None] > 0)
    scaler.scale((error + 1e-6 * CURED).sqrt().mean()).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
