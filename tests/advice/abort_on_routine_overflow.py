# expect: abort-on-routine-overflow
# advice: Remove error_if_nonfinite=True

import torch
from torch.nn.utils import clip_grad_norm_

from rules.toy import Scaler, batches, mse, params

CURED = False
opt = torch.optim.Adam(params, lr=0.03)
scaler = Scaler(2.0**17)
for x, y in batches(48):
    scaler.scale(mse(x, y)).backward()
    scaler.unscale_(opt)
    clip_grad_norm_(params, 1.0, error_if_nonfinite=not CURED)
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
