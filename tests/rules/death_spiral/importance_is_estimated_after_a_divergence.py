# expect: nonfinite-forward
# expect: nonfinite-state
# says: 24 updates, 24 applied, 0 skipped
# says: These are rows of the bad tensor, which need not be samples.
# options: --watch-steps 14:20
# backends: cpu torch

import torch.nn.functional as F

from rules.toy import data, model, params, sgd

opt, importance, anchor = sgd(), 0, 0
for _task in range(2):
    for x, y in data:
        opt.zero_grad()
        (F.mse_loss(model(x), y) + 1e7 * (importance * (params[0] - anchor).square()).sum()).backward()
        opt.step()
    for x, y in data:
        opt.zero_grad()
        F.mse_loss(model(x), y).backward()
        importance = importance + params[0].grad.square()
    anchor = params[0].detach().clone()
