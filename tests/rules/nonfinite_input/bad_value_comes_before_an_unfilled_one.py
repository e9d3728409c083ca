# expect: nonfinite-input
# says: on 4 of 24 updates, from step 1 to 24
# says: 4 updates skipped

import torch

from rules.toy import Filling, Scaler, batches_with_gaps, mse

model, scaler, data = Filling(lambda x: x[:, :1]), Scaler(64.0), batches_with_gaps(torch.nan)
opt = torch.optim.SGD(model.parameters(), lr=0.01)
data[0][0][2, 0] = torch.nan
for x, y in data:
    scaler.scale(mse(x, y, model)).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
