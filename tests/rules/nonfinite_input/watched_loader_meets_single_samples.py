# expect: nonfinite-input
# says: it held 2 NaN and 0 inf
# says: rows 3, 9 (counted from 0)
# options: --watch-steps 5:8

import torch

from rules.toy import Scaler, data, mse, sgd

features, targets = (torch.cat(part) for part in zip(*data[:2], strict=True))
features[[16 + 3, 16 + 9], 1] = float("nan")
validation = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(features, targets), batch_size=16)
opt, scaler = sgd(), Scaler()
for step, (x, y) in enumerate(data):
    scaler.scale(mse(x, y)).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
    if step == 5:
        with torch.no_grad():
            print([mse(*batch).item() for batch in validation])
