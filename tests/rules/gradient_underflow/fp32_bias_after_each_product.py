# expect: gradient-underflow
# says: in fp16;

import torch

from rules.toy import Transposed, batches, mse

model = Transposed(8, 1, bias=True)
opt = torch.optim.Adam(model.parameters(), eps=1e-16)
for x, y in batches(40):
    opt.zero_grad()
    (mse(x, y, model) * 1e-8).backward()
    opt.step()
