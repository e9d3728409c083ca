# expect: nonfinite-input
# options: --backend torch --watch-steps 7:10

import torch

from rules.toy import data, mse, sgd

opt = sgd()
for step, (x, y) in enumerate(data):
    mse(x, y).backward()
    opt.step()
    opt.zero_grad()
    with torch.no_grad():
        print(mse(x * (float("nan") if step == 7 else 1), y).isfinite())
