# expect: updates-rounded-away
# advice: Keep this tensor in fp32
# options: --precision

import torch
import torch.nn.functional as F

from rules.toy import batches, model, params

CURED = False
model.to(torch.float32 if CURED else torch.bfloat16)
opt = torch.optim.SGD(params, lr=4e-4)
for x, y in batches(800):
    with torch.autocast("cpu"):
        loss = F.mse_loss(model(x), y)
    loss.backward()
    opt.step()
    opt.zero_grad()
