# expect: nonfinite-forward
# says: in 2 training batches and 2 evaluations, from step 4

import torch

from rules.toy import Scaler, batches, mse, sgd

opt, scaler = sgd(), Scaler()
for step, (x, y) in enumerate(batches(24), 1):
    opt.zero_grad()
    scaler.scale(mse(x * 1e6 if step in (4, 8) else x, y)).backward()
    scaler.step(opt)
    scaler.update()
    if step % 12 == 0:
        with torch.no_grad():
            mse(x * 1e6, y)
