# expect: nonfinite-forward layer=0
# says: It is past 65,504

import torch
from torch import nn

from rules.toy import Scaler, Transposed, batches, mse

model = nn.Sequential(Transposed(8, 1, bias=True))
opt, scaler = torch.optim.SGD(model.parameters(), lr=0.01), Scaler()
for step, (x, y) in enumerate(batches(12)):
    opt.zero_grad()
    scaler.scale(mse(x * (1e5 if step == 8 else 1), y, model)).backward()
    scaler.step(opt)
    scaler.update()
