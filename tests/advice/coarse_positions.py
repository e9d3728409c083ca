# expect: coarse-positions
# advice: Keep the positions and their angles in fp32
# options: --precision

import torch

from rules.toy import batches, mse, params

CURED = False
opt = torch.optim.Adam(params, lr=0.03)
for x, _ in batches(48):
    positions = 4096 + torch.arange(16)[:, None]
    waves = positions.to(torch.float32 if CURED else torch.bfloat16).sin().float()
    mse(0.01 * x + waves, 3 * (4096 + torch.arange(16.0)[:, None]).sin()).backward()
    opt.step()
    opt.zero_grad()
