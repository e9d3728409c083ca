# expect: none

import torch

from rules.toy import data, mse, params

copies = [p.detach().clone() for p in params]
for p, copy in zip(params, copies, strict=True):
    copy.grad = torch.zeros_like(copy)

    def hand_over(p, copy=copy):
        copy.grad.copy_(p.grad)

    p.register_post_accumulate_grad_hook(hand_over)

opt = torch.optim.SGD(copies, lr=0.01)
for x, y in data:
    mse(x, y).backward()
    opt.step()
    for p, copy in zip(params, copies, strict=True):
        p.data.copy_(copy)
        p.grad = None
