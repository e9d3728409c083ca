# expect: clip-without-effect
# advice: after backward

import torch
from torch.nn.utils import clip_grad_norm_

from rules.toy import Scaler, batches, mse, params

CURED = False
opt = torch.optim.Adam(params, lr=0.03)
scaler = Scaler()
for x, y in batches(48):
    if not CURED:
        clip_grad_norm_(params, 1.0)
    scaler.scale(mse(x, y)).backward()
    scaler.unscale_(opt)
    if CURED:
        clip_grad_norm_(params, 1.0)
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
