# expect: nonfinite-input
# says: the NaN is masked, but too late

import torch

from rules.toy import Scaler, amp, data, model, sgd

opt, scaler = sgd(), Scaler()
data[7][0][2, 0] = torch.nan
for x, y in data:
    with amp():
        errors = torch.where(x.isnan().any(1, keepdim=True), 0, model(x) - y)
    scaler.scale(errors.square().mean()).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
