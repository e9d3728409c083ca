# expect: nonfinite-input
# says: 3 updates skipped
# never says: applied all the same

import torch

from rules.toy import Scaler, data, model, mse, net

other, scaler = net(), Scaler()
optimizers = [torch.optim.SGD(each.parameters(), lr=0.01) for each in (model, other)]
for i, (x, y) in enumerate(data):
    spoilt = x.clone()
    spoilt[0, 0] = float("nan") if i % 4 == 3 else 0.0
    scaler.scale(mse(x, y) + mse(spoilt, y, other)).backward()
    for opt in optimizers:
        scaler.step(opt)
        opt.zero_grad()
    scaler.update()
