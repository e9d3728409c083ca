# expect: weights-moved-on-skip
# advice: estore

import torch

from rules.toy import Scaler, batches, mse, params

CURED = False
opt = torch.optim.Adam(params, lr=0.03)
scaler = Scaler(2.0**17)
for x, y in batches(48):
    mse(x, y).backward()
    with torch.no_grad():
        moves = [0.05 * p.grad.sign() for p in params]
        torch._foreach_add_(params, moves)
    opt.zero_grad()
    scaler.scale(mse(x, y)).backward()
    scaler.unscale_(opt)
    overflowed = not all(p.grad.isfinite().all() for p in params)
    if CURED or not overflowed:
        with torch.no_grad():
            torch._foreach_sub_(params, moves)
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
