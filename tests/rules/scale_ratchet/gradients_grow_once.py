# expect: scale-ratchet
# verdict: ok
# allow: excess-skips
# says: the scale has found their new level

import torch

from rules.toy import Scaler, batches, mse, params

opt, scaler = torch.optim.Adam(params, lr=1e-4), Scaler(2.0**12, growth_interval=40)
for step, (x, y) in enumerate(batches(400)):
    scaler.scale(mse(x, y) * 1.09 ** min(step, 64)).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
