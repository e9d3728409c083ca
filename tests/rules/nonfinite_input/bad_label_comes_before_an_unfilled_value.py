# expect: nonfinite-input
# says: Repair or drop such samples

import torch

from rules.toy import Filling, Scaler, batches_with_gaps, mse

model, scaler = Filling(lambda x: x[:, :1]), Scaler()
opt = torch.optim.SGD(model.parameters(), lr=0.01)
for step, (x, y) in enumerate(batches_with_gaps(torch.nan), 1):
    scaler.scale(mse(x, y / (step != 3), model)).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
