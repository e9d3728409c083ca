# expect: clip-mid-accumulation
# advice: last

import torch
from torch.nn.utils import clip_grad_norm_

from rules.toy import batches, mse, params

CURED = False
opt = torch.optim.Adam(params, lr=0.03)
for i, (x, y) in enumerate(batches(160)):
    (mse(x, y) / 4).backward()
    if not CURED or i % 4 == 3:
        clip_grad_norm_(params, 0.1)
    if i % 4 == 3:
        opt.step()
        opt.zero_grad()
