# expect: absorbed-overflow
# advice: Call .float() on the arguments of this mul, and stay in fp32 up to line @here
# options: --precision

import torch

from rules.toy import Scaler, batches, mse, params

CURED = False
opt = torch.optim.Adam(params, lr=0.03)
scaler = Scaler()
for x, y in batches(48):
    large = (400 * x).half()
    large = large.float() if CURED else large
    size = (large * large).mean(1, keepdim=True)
    x = (large * size.rsqrt()).float()  # @here
    scaler.scale(mse(x, y)).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
