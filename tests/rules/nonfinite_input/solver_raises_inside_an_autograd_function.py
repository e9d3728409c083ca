# expect: nonfinite-input
# backends: cpu torch
# says: in bf16
# says: 1 batch reached no update

import torch
from torch.utils.checkpoint import checkpoint

from rules.toy import data, model, sgd


def solve(x):
    rate = model(x).float()
    if not rate.isfinite().all():
        raise ArithmeticError("the step size has underflowed")
    return rate


opt = sgd()
data[8][0][3, 0] = torch.nan
for x, y in data:
    opt.zero_grad()
    try:
        with torch.autocast("cpu"):
            loss = (checkpoint(solve, x.requires_grad_(), use_reentrant=True) - y).square().mean()
    except ArithmeticError:
        break
    loss.backward()
    opt.step()
