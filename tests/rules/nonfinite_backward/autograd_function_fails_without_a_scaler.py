# expect: nonfinite-backward
# allow: nonfinite-state
# options: --watch-steps 1:2
# says: This is an autograd.Function

import torch
import torch.nn.functional as F

from rules.toy import data, model, sgd


class Rounding(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.round()

    @staticmethod
    def backward(ctx, gradient):
        return gradient.round() / gradient.round()


opt = sgd()
for x, y in data:
    F.mse_loss(Rounding.apply(model(x)), y).backward()
    opt.step()
    opt.zero_grad()
