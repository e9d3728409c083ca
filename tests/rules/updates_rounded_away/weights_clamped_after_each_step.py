# expect: updates-rounded-away line=@fault
# options: --precision

import torch

from rules.toy import batches, model, params

model.bfloat16()
opt = torch.optim.Adam(params, lr=1e-4, betas=(0.9, 0.95))
for x, y in batches(70):
    opt.zero_grad()
    (model(x.bfloat16()) - y - 50).square().mean().backward()
    opt.step()  # @fault
    for p in params:
        p.data.clamp_(-0.3, 0.3)
