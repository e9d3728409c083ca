# expect: fp16-params
# advice: fp32

import torch

from rules.toy import Scaler, batches, model, mse, params

CURED = False
model.to(torch.float32 if CURED else torch.float16)
opt = torch.optim.Adam(params, lr=0.03)
scaler = Scaler()
for x, y in batches(48):
    scaler.scale(mse(x, y)).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
