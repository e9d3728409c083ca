# expect: nonfinite-input
# says: Repair or drop such samples
# never says: The script makes it itself
# options: --watch-steps 5:8

import torch

from rules.toy import Scaler, data, mse, sgd

rows = [x.tolist() for x, _ in data]
rows[6][0][0] = float("nan")
opt, scaler = sgd(), Scaler()
for row, (_, y) in zip(rows, data, strict=True):
    scaler.scale(mse(torch.tensor(row), y)).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
