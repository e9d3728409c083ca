# expect: none
# says: NaN came back at a lower scale, from RootBackward at nan_now_and_then_from_an_autograd_function.py:
# backends: cpu torch

import torch
import torch.nn.functional as F

from rules.toy import Scaler, amp, batches, model, sgd


class Root(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.abs().sqrt()

    @staticmethod
    def backward(ctx, gradient):
        (x,) = ctx.saved_tensors
        return gradient * x.sign() / (2 * x.abs().sqrt())


opt, scaler = sgd(), Scaler(64.0)
for i, (x, y) in enumerate(batches(40)):
    kept = torch.arange(16)[:, None] >= (i % 10 == 9)
    with amp():
        loss = F.mse_loss(Root.apply(model(x).float() * kept), y)
    scaler.scale(loss).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
