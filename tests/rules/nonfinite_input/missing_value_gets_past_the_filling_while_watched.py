# expect: nonfinite-input
# options: --watch-steps 7:9
# says: on 3 of 24 updates
# says: At step 8, rows 0, 3

import torch

from rules.toy import Filling, Scaler, batches_with_gaps, mse

model = Filling(lambda x: x[:, :1])
opt, scaler = torch.optim.SGD(model.parameters(), lr=0.01), Scaler(64.0)
for x, y in batches_with_gaps(float("nan")):
    scaler.scale(mse(x, y, model)).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
