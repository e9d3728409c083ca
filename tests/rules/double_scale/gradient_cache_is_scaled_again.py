# expect: none
# verdict: unchecked
# says: call backward on it without scaler.scale()

import torch
import torch.nn.functional as F

from rules.toy import Scaler, amp, data, model, sgd

opt, scaler = sgd(), Scaler(4.0)
for x, y in data[:3]:
    with torch.no_grad():
        codes = model(x).requires_grad_()
    scaler.scale(F.mse_loss(codes, y)).backward()
    with amp():
        again = model(x)
    scaler.scale(torch.dot(again.float().flatten(), codes.grad.flatten())).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
