# expect: none
# says: it carries the scale, and must not be scaled again

import torch
import torch.nn.functional as F
from torch.nn.utils import clip_grad_norm_

from rules.toy import Scaler, amp, data, model, params, sgd

opt = sgd()
scaler = Scaler()
for x, y in data:
    opt.zero_grad()
    with torch.no_grad(), amp():
        codes = model(x).float()
    codes.requires_grad_()
    scaler.scale(F.mse_loss(codes, y)).backward()
    for chunk, grad in zip(x.split(4), codes.grad.split(4)):
        with amp():
            surrogate = (model(chunk).float() * grad).sum()
        surrogate.backward()
    scaler.unscale_(opt)
    clip_grad_norm_(params, 0.5)
    scaler.step(opt)
    scaler.update()
