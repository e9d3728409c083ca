# expect: nonfinite-forward
# advice: Call .float() on the tensor that is guarded at line @here

import torch

from rules.toy import Scaler, amp, batches, model, mse, params

CURED = False
opt = torch.optim.Adam(params, lr=0.03)
scaler = Scaler()
for x, y in batches(48):
    with amp():
        size = model(x).abs() * (torch.arange(16)[:, None] > 0)
    guarded = (size.float() if CURED else size) + 1e-8  # @here
    scaler.scale(mse(x, y) + 1e-9 * guarded.log().float().mean()).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
