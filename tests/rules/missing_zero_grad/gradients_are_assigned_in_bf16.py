# expect: none
# verdict: unchecked

import torch

from rules.toy import data, model, params, sgd

opt = sgd()
for x, y in data:
    with torch.autocast("cpu", dtype=torch.bfloat16):
        loss = (model(x) - y).square().mean()
    for p, gradient in zip(params, torch.autograd.grad(loss, params), strict=True):
        p.grad = gradient if p.grad is None else p.grad + gradient
    opt.step()
