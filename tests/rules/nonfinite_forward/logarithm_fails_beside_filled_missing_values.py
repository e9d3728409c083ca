# expect: nonfinite-forward op=log

import torch

from rules.toy import Filling, Scaler, batches_with_gaps, mse

model = Filling(lambda x: x.nan_to_num()[:, :1].log())
opt, scaler = torch.optim.SGD(model.parameters(), lr=0.01), Scaler(64.0)
for x, y in batches_with_gaps(-1):
    scaler.scale(mse(x, y, model)).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
