# expect: uneven-accumulation
# advice: End each epoch at a multiple of 4

import torch

from rules.toy import batches, mse, params

CURED = False
opt = torch.optim.Adam(params, lr=0.03)
for _epoch in range(6):
    opt.zero_grad()
    for i, (x, y) in enumerate(batches(28 if CURED else 29)):
        (mse(x, y) / 4).backward()
        if i % 4 == 3:
            opt.step()
            opt.zero_grad()
