# expect: clip-before-unscale line=@fault
# says: on all 12 updates of its optimizer, from step 13

import torch

from rules.toy import Scaler, data, mse, params, sgd

scaler = Scaler(1024.0)
for clips in (False, True):
    opt = sgd()
    for x, y in data:
        opt.zero_grad()
        scaler.scale(mse(x, y)).backward()
        if clips:
            torch.nn.utils.clip_grad_norm_(params, 1.0)  # @fault
        scaler.step(opt)
        scaler.update()
